"""Runs of every strategy, through every fault, are replayed and forked. `SEEDS` picks them, as for the simulation."""

import os
from collections import Counter
from datetime import timedelta

import pytest

from roundel_contracts.events import run as e
from roundel_contracts.history import NewFork
from roundel_core.agent.conversation import History
from roundel_core.kernel import inputs
from roundel_core.kernel.progress import RunProgress
from roundel_core.kernel.run import RunState
from roundel_core.run import evolve, with_inherited
from roundel_core.strategies.custom import evaluate
from roundel_core.timeline import forks
from roundel_core.timeline.comparison import Recording, first_difference
from roundel_core.timeline.replayer import RecordedModel, Replayer
from roundel_core.timeline.views import RunReader, view
from tests.core.story import pinned
from tests.simulation.casts import casts, own
from tests.simulation.plans import SPEAKERS
from tests.simulation.world import AROUND, World

FIRST, _, LAST = os.environ.get("SEEDS", "1-15").partition("-")
SEEDS = range(int(FIRST), int(LAST or FIRST) + 1)
FORKS_A_RUN = 3
ANOTHER_CALL = {"effect": "eff_other", "arguments": ("other",), "identities": ()}
PAYING = casts({"agent": "payer"})


def recording(world):
    return Recording(world.id, [record.event() for record in world.log])


def rerun(world):
    recorded = recording(world)
    models = {name: RecordedModel(each.card, each.config) for name, each in AROUND.models.items()}
    start = recorded.events[0].data
    start = start.model_copy(update={"versions": {"other": 1}}) if world.seed % 2 else start  # Compared in full.
    return Replayer(
        recorded, start, models, AROUND, lambda name, version, board: evaluate(own, board)
    ).first_difference()


def signature(step, tool, arguments):
    return step, tool, str(arguments)


class Watched(World):
    """Notes each write that its workers really make, and in a fork refuses one that is a repeat."""

    def __init__(self, seed, id, made=()):
        super().__init__(seed, id)
        self.made, self.made_before, check = dict(made), dict(made), self.invariants.executed

        def executed(call):
            check(call)
            same = signature(call.step, call.tool, call.arguments)
            asked = call.approval or self.invariants.permissions_to_repeat[call.key]
            assert asked or self.settled()[same] >= list(self.made_before.values()).count(same), "a write was repeated"
            self.made[call.key] = same

        self.invariants.executed = executed

    def settled(self):
        run, count = RunState(self.id), Counter()
        for run.id, event in with_inherited(self.id, self.invariants.events):
            if isinstance(event.data, e.ToolOutcome):
                call = next(each for each in run.steps[event.step].calls if each.effect == event.data.effect)
                count[signature(event.step, call.tool, call.arguments)] += 1
            evolve(run, event)
        return count

    def fork(self, at, stormy_steps=0):
        events = recording(self).events
        fork = Watched(self.seed, f"run_{int(self.id[4:]) + 1:022}", self.made)
        fork.now = self.now + timedelta(days=1)
        fork.invariants.sent_back, fork.invariants.top_ups = {*self.invariants.sent_back}, +self.invariants.top_ups
        fork.submit(forks.fork(self.id, events, History(), NewFork(at=at), events[0].data, "ada"))
        alone = RunProgress()
        for event in fork.invariants.events:
            alone.track_alone(event)
        assert alone == fork.run.progress, "the index would show another state"
        return fork.go_on(stormy_steps)


def each_seed(check):
    for seed in SEEDS:
        try:
            check(Watched(seed, f"run_{0:022}").play())
        except Exception as error:
            error.add_note(f"To see it again: SEEDS={seed}")
            raise


def forks_twice(world):
    if world.epoch:  # Its log has lost writes. A fork of it asks before each, as the run itself does.
        world.made.clear()
    for at in world.chance.choices(range(1, len(world.log) + 1), k=FORKS_A_RUN):
        fork = world.fork(at, world.chance.choice([0, 60]))
        assert rerun(fork) is None
    if not fork.epoch:
        fork.fork(fork.chance.randint(1, len(fork.log)))


@pytest.mark.timeout(0)
def test_every_run_replays_the_same():
    def check(world):
        assert rerun(world) is None
        assert first_difference(recording(world), recording(world)) is None

    each_seed(check)


@pytest.mark.timeout(0)
def test_a_fork_and_a_fork_of_that_finish_and_repeat_no_write_unasked():
    each_seed(forks_twice)


class Filmed(Watched):
    """Keeps what the live run showed after each commit."""

    def __init__(self, seed, id):
        super().__init__(seed, id)
        self.shown = {}

    def start_effects(self, seqs):
        self.shown.setdefault(len(self.log), view(self.run).model_dump())
        super().start_effects(seqs)


def a_run_that_pays(strategy):
    """The model and the reviewers go by chance, so not every seed gives one."""
    start = pinned([PAYING[strategy], {"name": "payer", "tools": "pay"}, *SPEAKERS])
    for seed in range(1, 50):
        world = Filmed(seed, f"run_{0:022}")
        world.submit(inputs.Start(start, "ada", History()))
        if world.go_on(stormy_steps=0).made and view(world.run).status == "succeeded":
            return world
    raise AssertionError("no run paid and succeeded")


@pytest.mark.long
@pytest.mark.parametrize("strategy", PAYING)
def test_at_every_event_of_every_strategy_the_past_is_as_it_was_and_a_fork_repeats_no_write(strategy):
    world = a_run_that_pays(strategy)
    assert (rerun(world), max(world.shown)) == (None, len(world.log))
    for seq, shown in world.shown.items():
        past = RunReader(world.id)
        past.take(world.log[:seq])
        assert view(past.run).model_dump() == shown
    for at in range(1, len(world.log) + 1):
        assert world.fork(at).run.ended


def test_a_fork_that_forgets_its_parents_writes_is_caught(monkeypatch):
    monkeypatch.setattr(forks, "_as_precedent", lambda write, sent: write.call.model_copy(update=ANOTHER_CALL))
    with pytest.raises(AssertionError, match="a write was repeated"):
        each_seed(forks_twice)
