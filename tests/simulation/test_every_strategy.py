"""Each strategy, read back from stored bytes after every commit, does exactly what it does when left alone."""

import pytest

from roundel_core.strategies import BUILT_IN
from tests.core.story import cancelled, decided
from tests.core.troupe import FAILS, Troupe
from tests.simulation.casts import PARTS, casts, own

MEMBER = {"agent": "x"}
ENDS = {"working": "succeeded", "failing": "failed", "waiting": "succeeded", "cancelled": "cancelled"}


def played(name, how, crashing):
    member = MEMBER | ({"breakpoints": ["after_result"]} if how == "waiting" else {})
    story = Troupe(
        casts(member)[name], parts=PARTS | {"x": FAILS if how == "failing" else "Green"}, strategy=own, input="Go"
    )
    if how == "cancelled":
        story.play(
            crashing, until=lambda story: any(step.name == "x" for _, step, _ in story.run.effects.values())
        ).when(cancelled)
    while not story.play(crashing).run.ended:
        assert (how, story.view.status) == ("waiting", "waiting")
        story.when(decided("approve", [each.status for each in story.view.reviews].index("pending")))
    return story


def test_every_strategy_is_here():
    assert BUILT_IN.keys() <= casts(MEMBER).keys()


@pytest.mark.parametrize("how", ENDS)
@pytest.mark.parametrize("name", casts(MEMBER))
def test_a_crash_after_any_commit_changes_nothing(name, how):
    calm, crashed = played(name, how, False), played(name, how, True)
    assert (crashed.log, calm.view.status) == (calm.log, ENDS[how])
    assert (bool(calm.view.reviews), all(step.ended_at for step in calm.view.steps)) == (how == "waiting", True)
