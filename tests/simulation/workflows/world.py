"""A generated program's run and its forks, with two workers, the tools and the reviewers, all decided by a seed.

Activations and their answers are lost, repeated and reordered. Coroutines are dropped. Workers and orchestrators crash.
Code is given outputs ahead of the log, some of which never reach it.
"""

import asyncio
import random
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count

from roundel_contracts.access import Caller
from roundel_contracts.base import Failure
from roundel_contracts.events.waits import SignalReceived
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.reviews import Ballot
from roundel_contracts.tool_calls import Errored, Returned
from roundel_core.review_policies import with_verdict
from roundel_review import votes
from tests.simulation.gate import core
from tests.simulation.workflows import product
from tests.simulation.workflows.bank import Bank
from tests.simulation.workflows.expectations import Reading, Undecided
from tests.simulation.workflows.oracle import Oracle
from tests.simulation.workflows.programs import Generator
from tests.simulation.workflows.sources import python_of, teams_of

MOST_MOVES = 20_000
ROOT = "top"

_REVIEWER = Caller(workspace="default", principal="grace", role="reviewer")
_REVOKED = Errored(
    error=Failure(code="cancelled", message="It was revoked."),
    stages=({"stage": "check_cancel", "status": "failed", "duration_ms": 0},),
)


def program_of(chance):
    while True:
        try:
            return (program := Generator(chance).program()), Reading(program, ROOT)
        except Undecided:
            continue


class World:
    def __init__(self, seed, folder):
        self.chance = chance = random.Random(seed)
        self.program, reading = program_of(chance)
        (file := folder / f"seed_{seed}.py").write_text(python_of(self.program))
        self.project, self.oracle = product.Project(file, teams_of(self.program)), Oracle(reading)
        self.reached = self.oracle.reached
        self.now, self.trouble = datetime(2030, 1, 1, tzinfo=UTC), chance.choice([0.03, 0.1, 0.25])
        self.bank = Bank(chance, self.oracle, self.trouble)
        self.runs, self.network, self.inbox, self.unstarted = [], [], {}, []
        self.last_times, self.unrecorded = {}, set()
        self.cancels, self.forks = chance.choice([0, 0, 0.4]), chance.choice([0, 0, 0, 0, 1, 1, 3])
        self.ids = (f"run_{nth:022}" for nth in count())

    def play(self):
        with product.without_delays():
            asyncio.run(self._play())
        self.oracle.finished()
        return self

    async def _play(self):
        self.workers = [product.Worker(self.project) for _ in range(2)]
        self.orchestrator = product.Orchestrator(self.project, self.ask)
        started = self.project.start_of(self.program.name).model_copy(update={"input": ROOT})
        try:
            await self.begin(core.start(started, "ada"))
            for _ in range(MOST_MOVES):
                moves = {self.deliver: 20 * bool(self.network), self.decide: 5 * bool(self.inbox)}
                moves[self.tick] = 1.5 * bool(self.timers())
                if any(moves.values()):
                    moves |= {self.cancel: self.cancels, self.fork: 0.6 * bool(self.forks)}
                    faults = (self.drop_coroutines, self.crash_worker, self.crash_orchestrator)
                    moves |= dict(zip(faults, (8 * self.trouble, 2 * self.trouble, 3 * self.trouble), strict=True))
                    await self.chance.choices(list(moves), list(moves.values()))[0]()
                elif self.forks:
                    await self.fork()
                else:
                    break
        finally:
            for each in self.unstarted:
                each.close()
            for worker in self.workers:
                await worker.drop_coroutines()

    def odds(self, share):
        return self.chance.random() < share * self.trouble

    # Runs

    def open_runs(self):
        return [run for run in self.runs if run.id not in self.oracle.ends]

    async def begin(self, input):
        self.runs.append(core.HostedRun(next(self.ids)))
        self.oracle.started(self.runs[-1].id)
        await self.submit(self.runs[-1], input)

    async def fork(self):
        parent, self.forks = self.chance.choice(self.runs), self.forks - 1
        try:
            input = parent.fork(self.chance.randint(1, len(parent.stored)), "bea", repeat_writes=False)
        except Refused as refused:
            self.reached[f"fork refused as {refused.code}"] += 1
            return
        self.reached["fork"] += 1
        await self.begin(input)

    async def cancel(self):
        if runs := self.open_runs():
            await self.submit(self.chance.choice(runs), core.Cancel("ada"))

    async def submit(self, run, input, continued=None):
        self.now += timedelta(milliseconds=1)  # No two commits share a time.
        relatives, follow_up = (
            [each for each in self.runs if each is not run],
            continued and self.orchestrator.follow_up(continued),
        )
        time = follow_up.time_of_first(self.last_times[run.id], self.now) if follow_up else self.now
        events = run.advance(input, time, relatives, relatives)
        if events and follow_up and (second := follow_up.input_for(run.state)):
            self.reached["answered ahead"] += 1
            events = [*events, *run.advance(second, self.now, relatives, relatives)]
        for event in events:
            self.last_times[run.id] = event.time
            self.follow(run, event)
            self.send(run, event.seq, event.data)
            if event.data.TYPE == "step.started" and (parent := run.state.steps[event.step].parent):
                self.check_that_no_ending_is_left_untold(run.state.steps[parent])

    def check_that_no_ending_is_left_untold(self, step):
        """Code that has returned or raised waits for nothing, though its compensations still start."""
        code = step.team and step.team.code
        if not code or step.ended or step.interrupt or (step.team.decision and step.team.decision.done):
            return
        if code.seen < len(code.ended) and not step.awaits("activation"):
            self.oracle.violations.append(f"{step.path} is not told of a step that has ended")

    def follow(self, run, event):
        data = event.data
        self.reached[data.TYPE] += 1
        match data.TYPE:
            case "run.forked":
                for each in (each.event() for each in data.inherited):
                    self.note_stop(run, each)
            case "review.requested":
                self.inbox[data.id] = run, data.review()
                if data.kind == "manual":
                    self.oracle.reviewed(run.id, data.message)
            case "review.withdrawn":
                self.inbox.pop(data.id, None)
            case "tool.completed":
                self.oracle.recorded(data.result)
            case "tool.failed":
                self.reached[data.error.code] += 1
                self.oracle.has_diverged |= data.error.code == "write_compensated"
            case "run.paused":
                self.oracle.violations.append(f"a correct program was paused: {data.mistake.cause.message}")
            case "run.succeeded" | "run.failed" | "run.cancelled":
                self.oracle.ends[run.id] = data.TYPE.removeprefix("run."), len(data.compensated)
        self.note_stop(run, event)

    def note_stop(self, run, event):
        if event.data.TYPE == "step.interrupted" and "/" not in event.step:
            self.oracle.stopped(run.id)

    def send(self, run, seq, data):
        match data.TYPE:
            case "tool.requested" if call := run.tool_call(seq):
                call = call.model_copy(
                    update={"continuation": self.orchestrator.continuation(run.state, seq, self.now)}
                )
                self.network.append(partial(self.work, run, call, next(self.oracle.clock)))
            case "strategy.requested" if work := self.orchestrator.activation(run.state, seq):
                self.unstarted.append(work)
                self.network.append(partial(self.activate, run, seq, work))
            case "signal.awaited" if data.name != "never":
                sent = {"id": "sig", "name": data.name, "data": data.key, "sent_by": "psp", "sent_at": self.now}
                self.answer(run, seq, SignalReceived(request_seq=seq, **sent))

    def answer(self, run, id, answer, continued=None):
        self.network += [partial(self.submit, run, core.Answered(id, answer), continued)] * (1 + self.odds(0.5))

    # The network, the clock and the people

    async def deliver(self):
        await self.network.pop(self.chance.randrange(len(self.network)))()

    async def work(self, run, call, asked_at):
        effect = run.state.effects.get(call.request_seq)
        is_revoked = (not effect or effect.step.interrupt) and self.chance.random() < 0.5
        answer, continued = self.bank.answer(call, asked_at, _REVOKED if is_revoked else None), None
        if call.continuation and isinstance(answer, Returned):
            key, is_lost = call.continuation.key, self.odds(1)
            worker = max(self.workers, key=lambda each: len(each.times_given(key)))
            continued = await worker.continued(call, answer.result, 0.0005)
            if continued.decision:
                self.check_that_it_rests_on_the_log(worker, key)
            if is_lost:  # The call is sent again, with no continuation.
                self.reached["output given and lost"] += bool(continued.decision)
                self.unrecorded.add((key, continued.ended_at))
                continued = None
        self.answer(run, call.request_seq, answer, continued)

    def check_that_it_rests_on_the_log(self, worker, key):
        if any((key, time) in self.unrecorded for time in worker.times_given(key)):
            self.oracle.violations.append(f"{key} has decided on an ending that the log lacks")

    async def activate(self, run, seq, work):
        self.answer(run, seq, await work)

    async def ask(self, request, timeout, is_long=False):
        """The bus, for activations."""
        workers = [each for each in self.workers if request.worker in (None, each.id)]
        if not workers or self.odds(0.4):
            self.reached["activation lost"] += 1
            raise Unavailable("No worker answered.")
        worker, request = self.chance.choice(workers), type(request).from_bytes(request.to_bytes())
        if self.odds(0.6):
            self.network.append(partial(self.repeat, worker, request))
        reply = await worker.activate(request)
        if reply.decision:
            self.check_that_it_rests_on_the_log(worker, request.key)
        self.reached["coroutine rebuilt"] += bool(request.history.start and request.history.asked)
        self.reached["coroutine kept"] += bool(reply.decision and not request.history.start)
        if self.odds(0.4):
            self.reached["reply lost"] += 1
            raise Unavailable("No worker answered.")
        return type(reply).from_bytes(reply.to_bytes())

    async def repeat(self, worker, request):
        if worker in self.workers:
            self.reached["activation repeated"] += 1
            await worker.activate(request)

    def timers(self):
        times = (run.wake_at for run in self.open_runs())
        return [each for each in times if each and each < self.now + timedelta(days=1)]

    async def tick(self):
        self.now = max(self.now, min(self.timers()))
        for run in self.open_runs():
            if run.wake_at and run.wake_at <= self.now:
                await self.submit(run, core.Wake())

    async def decide(self):
        run, review = self.inbox.pop(self.chance.choice(list(self.inbox)))
        aborts = self.cancels and review.kind == "manual" and self.chance.random() < 0.3
        decision, value = ("abort", None) if aborts else self.bank.decision_on(review)
        self.reached[f"{review.kind} {decision}"] += 1
        voted, verdict = votes.vote(review, Ballot(decision=decision, value=value), _REVIEWER, self.now)
        self.answer(run, review.id, votes.verdict_of(with_verdict(votes.with_vote(review, voted), verdict)))

    # Faults

    async def drop_coroutines(self):
        await self.chance.choice(self.workers).drop_coroutines()

    async def crash_worker(self):
        await self.workers.pop(self.chance.randrange(len(self.workers))).drop_coroutines()
        self.workers.append(product.Worker(self.project))

    async def crash_orchestrator(self):
        """The next one folds the log and sends all open requests again. What the last one sent may still arrive."""
        self.orchestrator = product.Orchestrator(self.project, self.ask)
        for run in self.open_runs():
            run.crash()
            ledger = run.state.ledger
            self.reached["crash while undoing"] += len(ledger.compensating) > len(ledger.undone)
            for event in run.events():
                if event.seq in run.state.effects:
                    self.send(run, event.seq, event.data)
