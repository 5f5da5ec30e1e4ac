"""Each tick starts one run, or the log says why not. The long run is `SEEDS=1-5000` with this file."""

from collections import Counter
from itertools import count

import pytest

from roundel_orchestrator.triggers import schedule_runner, ticks
from tests.simulation.schedules import oracle
from tests.simulation.schedules.world import FIRST_TICK, World
from tests.simulation.seeds import chosen_seeds

USUAL_SEEDS = [*range(1, 60), 91]
"""The last seed has an orchestrator lose its shard and regain it in the middle of a round."""
FEATURES = [
    *(f"schedule.{each}" for each in ("ticked", "fired", "delayed", "failed", "skipped", "missed")),
    "fenced", "answer lost", "stale projection", "crash between tick and outcome",
]  # fmt: skip


def violations_of(world):
    line = {"first": FIRST_TICK, "period": world.period, "overlap": world.schedule.overlap}
    return list(oracle.violations(world.history, **line, calm_from=world.calm_from, until=world.ended_at))


@pytest.mark.timeout(0)
def test_each_tick_starts_one_run_or_is_accounted_for():
    seeds, violations, reached = chosen_seeds(USUAL_SEEDS), {}, Counter()
    for seed in seeds:
        reached.update((world := World(seed).play()).reached)
        if found := violations_of(world):
            violations[seed] = found[0]
    assert not violations, "To see one again, set SEEDS to its number"
    assert len(seeds) < len(USUAL_SEEDS) or [each for each in FEATURES if not reached[each]] == []


async def _nothing_is_open(*_):
    return None


_try_to_start, _numbers = schedule_runner.ScheduleRunner._try_to_start, count()


def _under_a_new_id(runner, entry, pending, lease):
    return _try_to_start(runner, entry, pending.model_copy(update={"run": f"run_{next(_numbers):022}"}), lease)


def _without_the_missed(*arguments):
    return [each for each in ticks.take_due(*arguments) if each.TYPE != "schedule.missed"]


BUGS = {
    "each try has a new id": (schedule_runner.ScheduleRunner, "_try_to_start", _under_a_new_id, "started, started"),
    "missed ticks are not recorded": (schedule_runner, "take_due", _without_the_missed, "forgotten"),
    "no run is open": (schedule_runner.ScheduleRunner, "_if_open", _nothing_is_open, "while a run was open"),
}


@pytest.mark.parametrize(("holder", "name", "bug", "complaint"), BUGS.values(), ids=BUGS)
def test_a_planted_bug_is_caught(monkeypatch, holder, name, bug, complaint):
    monkeypatch.setattr(holder, name, bug)
    assert any(complaint in each for seed in USUAL_SEEDS for each in violations_of(World(seed).play()))
