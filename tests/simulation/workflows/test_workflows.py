"""Random workflows run what they say, and undo what they must. The long run is `SEEDS=1-5000` with this file."""

import ast
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.seeds import chosen_seeds
from tests.simulation.workflows.product import SEAMS
from tests.simulation.workflows.world import World

USUAL_SEEDS = [*range(1, 71), 101]
MOST_SEEDS = 300
FEATURES = {
    "programs": [
        "loop", "gather", "settle", "finally", "except", "except Rejected", "timeout", "saga", "step", "workflow",
        "sequential", "parallel", "timer.fired", "signal.received", "signal.cancelled",
    ],
    "faults": [
        "activation lost", "reply lost", "activation repeated", "coroutine kept", "coroutine rebuilt", "fork",
        "crash while undoing", "unknown_outcome modify", "unknown_outcome retry", "answered ahead",
        "output given and lost",
    ],
    "compensation": [
        "undone in order", "undone in a run that failed", "undone in a run that cancelled", "manual abort",
        "undoing failed", "on_failure retry", "compensation.failed",
    ],
}  # fmt: skip


@pytest.mark.timeout(0)
def test_each_seed_runs_what_its_program_says(tmp_path):
    seeds, violations, reached = chosen_seeds(USUAL_SEEDS), {}, Counter()
    for seed in seeds:
        try:
            world = World(seed, tmp_path).play()
        except Exception as error:
            error.add_note(f"To see it again: SEEDS={seed}")
            raise
        reached += world.reached + Counter(node.kind for node in world.program.walk())
        if world.oracle.violations:
            violations[seed] = world.oracle.violations[0]
    assert not violations, f"To see one again, set SEEDS to its number. The programs are in {tmp_path}"
    if set(USUAL_SEEDS) <= set(seeds):
        assert [feature for features in FEATURES.values() for feature in features if not reached[feature]] == []


def test_a_seed_gives_the_same_logs_every_time(tmp_path):
    first, again, other = ([run.stored for run in World(seed, tmp_path).play().runs] for seed in (7, 7, 8))
    assert first == again != other


@pytest.mark.parametrize("file", ["oracle.py", "expectations.py", "programs.py", "../schedules/oracle.py"])
def test_the_oracles_import_nothing_of_the_product(file):
    nodes = ast.walk(ast.parse((Path(__file__).parent / file).read_text()))
    assert not [it for it in nodes if isinstance(it, ast.Import | ast.ImportFrom) and "roundel" in ast.unparse(it)]


_made_in, _to_undo, _ask = SEAMS.Ledger.made_in, SEAMS.compensation._to_undo, SEAMS.Instance._ask


def first_write_first(ledger, path):
    return reversed(list(_made_in(ledger, path)))


def unless_stopped(run, step, *, succeeded):
    return () if step.interrupt else _to_undo(run, step, succeeded=succeeded)


def also_on_success(run, step, *, succeeded):
    return _to_undo(run, step, succeeded=False)


def from_a_cache(instance, kind, name, input, *others, **more):
    """A call that is the same as the one before it gets that one's result."""
    last = vars(instance).get("last")
    if not (last and kind == "call" and last[0] == (name, input)):
        instance.last = last = (name, input), _ask(instance, kind, name, input, *others, **more)
    return last[1]


def by_count_alone(instance, history):
    known = len(instance._ended) - history.ended_from
    return history.asked_from <= len(instance._recorded) and 0 <= known <= len(history.ended)


BUGS = {
    "an output that was given ahead is kept": (SEAMS.Instance, "can_take", by_count_alone, "that the log lacks"),
    "the first write is undone first": (SEAMS.Ledger, "made_in", first_write_first, "before the later"),
    "a cancel undoes nothing": (SEAMS.compensation, "_to_undo", unless_stopped, "should have been undone"),
    "a team that succeeds is undone": (SEAMS.compensation, "_to_undo", also_on_success, "for no cause"),
    "the same call runs once": (SEAMS.Instance, "_ask", from_a_cache, "did not run"),
}
LIKELY_SEEDS = (2, 6, 7, 13)
"""Seeds that show the bugs, tried first. After a change to the generator the search only takes longer."""


@pytest.mark.parametrize(("holder", "name", "bug", "complaint"), BUGS.values(), ids=BUGS)
def test_a_planted_bug_is_caught(monkeypatch, tmp_path, holder, name, bug, complaint):
    monkeypatch.setattr(holder, name, bug)
    seeds = (*LIKELY_SEEDS, *range(MOST_SEEDS))
    assert any(complaint in each for seed in seeds for each in World(seed, tmp_path).play().oracle.violations)
