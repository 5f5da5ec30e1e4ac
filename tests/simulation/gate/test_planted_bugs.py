"""The oracle catches a core that breaks each rule, and one that is too careful. A bug replaces one named function."""

import pytest

from tests.simulation.gate.core import SEAMS
from tests.simulation.gate.oracle import GUARD, NEWS, NO_STANDS, REPEAT, SEEN, SPELT_OUT
from tests.simulation.gate.world import World

MOST_SEEDS = 2000

gate, edits = SEAMS.write_gate, SEAMS.edits
_ready = SEAMS.graph._Walk._ready


def always(value):
    return lambda *_, **__: value


def in_rounds(walk):
    return [] if walk._running else _ready(walk)


BUGS = {
    "no write is a repeat": (gate, "repeat_of", always(None), REPEAT, "repeats unasked"),
    "other runs are forgotten": (gate, "_of_other_runs", always(()), REPEAT, "repeats unasked"),
    "another spelling is another call": (SEAMS.CallState, "also_known_as", always(None), REPEAT, "repeats unasked"),
    "a member that takes over may write": (gate, "_after_a_takeover", always(None), REPEAT, "took over"),
    "a rejection is forgotten": (gate, "rejection_of", always(None), NO_STANDS, "had refused"),
    "a no at a breakpoint stands as written": (gate, "rejections_to_validate", always({}), NO_STANDS, "had refused"),
    "an unknown outcome is forgotten": (gate, "unknown_write_for", always(None), NO_STANDS, "is unknown"),
    "no review guards anything": (gate, "blocking_review", always(None), GUARD, "was not passed"),
    "a review that was never asked passes": (gate, "_not_reached", always(()), GUARD, "was not passed"),
    "an edit replaces nothing": (SEAMS.fold, "_replace", always(None), SEEN, "had changed"),
    "an edit is always offered": (edits, "terms_for_an_output", always({}), SEEN, "had changed"),
    "an edit is never offered": (edits, "terms_for_an_output", always(None), SEEN, "does not offer"),
    "a fork frees the requester": (SEAMS.RunState, "barred", property(always(())), SEEN, "does not bar"),
    "every call counts as a model's": (gate, "_chooser", lambda run, step, call: call.effect, SPELT_OUT, "no cause"),
    "`repeat_writes` is ignored": (gate, "_is_declared", always(False), SPELT_OUT, "no cause"),
    "a branch not taken guards": (gate, "_finished_its_work", always(False), SPELT_OUT, "review_not_passed"),
    "branches run in rounds": (SEAMS.graph._Walk, "_ready", in_rounds, SPELT_OUT, "waits for an unrelated"),
    "a write that waits is not woken": (SEAMS.decide, "_deferred_writes", always([]), SPELT_OUT, "never ends"),
    "an adopted outcome is news": (SEAMS.CallState, "adopted", property(always(None)), NEWS, "not marked as adopted"),
}
LIKELY_SEEDS = (262, 220, 677, 170, 86, 76, 36)
"""Seeds that show the rarer bugs, tried first. After a change to the generator the search only takes longer."""


@pytest.mark.parametrize(("holder", "name", "bug", "rule", "complaint"), BUGS.values(), ids=BUGS)
def test_a_planted_bug_is_caught(monkeypatch, holder, name, bug, rule, complaint):
    monkeypatch.setattr(holder, name, bug)
    found = (each for seed in (*LIKELY_SEEDS, *range(MOST_SEEDS)) for each in World(seed).play().oracle.violations)
    assert any(each.rule == rule and complaint in each.what for each in found)
