"""Two orchestrators' real `ScheduleRunner`s attend to one schedule, over a log in memory, as a seed decides.

Each stops at every read and write, where the other may go on, take the lease, or find it dead. Their clocks differ,
their projection may trail the log within a round, and answers are lost after the deed.
"""

import random
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace, coroutine
from unittest.mock import patch

from roundel_contracts.events import Event
from roundel_contracts.events.schedules import ScheduleCreated
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.schedules import NewSchedule
from roundel_orchestrator.triggers import schedule_runner
from roundel_orchestrator.triggers.schedule_state import ScheduleState, evolve, stream_of
from roundel_orchestrator.triggers.schedule_store import ScheduleEntry
from roundel_store.appender import LeaseLost, StreamConflict
from roundel_store.log import Stream

FIRST_TICK = datetime(2030, 1, 1, tzinfo=UTC)
MOVES = 400
CALM_SECONDS = 45
"""How long nothing goes wrong at the end."""
STREAM = Stream("default", stream_of("default", "often"))
_REFUSALS = (*[(429, "overloaded")] * 3, (404, "definition_not_found"))


@coroutine
def _pause():
    yield


class Orchestrator:
    """Stands in for all that its runner is wired to: the log, the projection, the leases and the host of runs."""

    epoch = 0

    def __init__(self, world):
        self.world, self.held, self.round = world, None, None
        self.skew = timedelta(seconds=world.chance.choice([0, 0, -3, 3]))
        runtime = SimpleNamespace(log=self, publisher=SimpleNamespace(publish=len))
        with patch.object(schedule_runner, "AuthorCheck", lambda _: self):
            self.runner = schedule_runner.ScheduleRunner(runtime, self, self, self.start)

    def now(self):
        return self.world.now + self.skew

    def go_on(self):
        """Run the round to its next read or write. Returns whether it is still under way."""
        if not self.round:  # A round begins by bringing the projection up to date.
            self.round, self.caught_up = self.runner._process(STREAM.name), len(self.world.events)
        self.world.clock = self.now
        with suppress(StopIteration, StreamConflict, LeaseLost, Unavailable):
            self.round.send(None)
            return True
        self.round = None
        return False

    def crash(self):
        if self.round:
            self.round.close()
        self.round = None

    def lease(self, shard):
        if self.held is None:
            raise Unavailable("It is another's.", "shard_moving")
        return self.held

    async def require_author(self, *makers):
        await _pause()

    async def entry(self, stream):
        await _pause()
        world, state = self.world, ScheduleState(name="often")
        known = max(len(world.events) - world.odds("stale projection"), self.caught_up)
        for event in world.events[:known]:
            state = evolve(state, event)
        return ScheduleEntry(STREAM, known, state, None)

    async def stream_head(self, stream):
        await _pause()
        return SimpleNamespace(seq=int(stream.name in self.world.started))

    async def read_each(self, places):
        await _pause()
        open, found = self.world.open, (run for run, seq in places if seq)
        return [SimpleNamespace(type="step.started" if run in open else "run.succeeded") for run in found]

    async def append(self, stream, head, events, lease):
        await _pause()
        world = self.world
        if lease != world.lease:
            world.reached["fenced"] += 1
            raise LeaseLost
        if head != len(world.events):
            raise StreamConflict
        world.events += events
        world.history += [SimpleNamespace(type=it.data.TYPE, at=it.time, **dict(it.data)) for it in events]
        await self._answer()
        return [SimpleNamespace(head=len(world.events))]

    async def start(self, command, lease):
        """Start a run as the product does: on its schedule's shard, and not again if it exists."""
        await _pause()
        world = self.world
        if not lease == self.held == world.lease:
            raise Unavailable("It is another's.", "shard_moving")
        if world.odds("refused"):
            raise Refused(*world.chance.choice(_REFUSALS), "No.")
        if command.run not in world.started:
            world.started.add(command.run)
            world.open.append(command.run)
            tick = datetime.fromisoformat(command.new.metadata["tick"])
            world.history.append(SimpleNamespace(type="run.started", run=command.run, tick=tick, at=self.now()))
        await self._answer()

    async def _answer(self):
        await _pause()
        if self.world.odds("answer lost"):
            raise Unavailable("The connection broke.", "outcome_unknown")


class World:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.period, self.trouble = chance.choice([5, 10, 20]), chance.choice([0, 0.05, 0.2])
        how = {"overlap": chance.choice(["skip", "allow", "queue"]), "catch_up_seconds": chance.choice([8, 3600])}
        self.schedule = NewSchedule(name="often", target="pay", cron=f"*/{self.period} * * * * *", **how)
        self.now, self.reached = FIRST_TICK - timedelta(seconds=4), Counter()
        made = ScheduleCreated(name="often", schedule=self.schedule, created_by="ada", next_tick=FIRST_TICK)
        self.events, self.started, self.open, self.lease = [Event(made, time=self.now)], set(), [], 0
        self.history = []
        """The oracle's input: the schedule's events, and the starts and ends of runs, in their true order."""
        self.orchestrators = [Orchestrator(self), Orchestrator(self)]

    def play(self):
        moves = {self.go_on: 40, self.pass_time: 2, self.end_a_run: 0.7, self.take_over: 0.7, self.crash: 0.5}
        self.take_over()
        with patch.object(schedule_runner, "wall_time", lambda: self.clock()):
            for move in self.chance.choices(list(moves), list(moves.values()), k=MOVES):
                move()
            self.calm_down()
        self.reached.update(each.type for each in self.history)
        return self

    def odds(self, what):
        self.reached[what] += (happens := self.chance.random() < self.trouble)
        return happens

    def go_on(self):
        self.chance.choice(self.orchestrators).go_on()

    def pass_time(self):
        self.now += timedelta(seconds=self.chance.choice([1, 1, 1, 2, 2, 3, 5, 40]))

    def end_a_run(self):
        if self.open:
            run = self.open.pop(self.chance.randrange(len(self.open)))
            self.history.append(SimpleNamespace(type="run.ended", run=run))

    def take_over(self):
        """The other is not told, like one that was frozen."""
        self.lease += 1
        self.chance.choice(self.orchestrators).held = self.lease

    def crash(self):
        (dead := self.chance.choice(self.orchestrators)).crash()
        self.reached["crash between tick and outcome"] += self.events[-1].data.TYPE == "schedule.ticked"
        dead.held = None

    def calm_down(self):
        for each in self.orchestrators:
            each.crash()
        self.trouble, last = 0, self.orchestrators[0]
        self.lease = last.held = self.lease + 1
        self.calm_from = self.now + timedelta(seconds=10)
        for _ in range(CALM_SECONDS):
            self.now += timedelta(seconds=1)
            while self.open:
                self.end_a_run()
            while last.go_on():
                pass
        self.ended_at = last.now()
