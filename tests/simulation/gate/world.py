"""The runs of one lineage, with their models, workers and reviewers, all decided by a seed.

The deciders of runs and reviews are the real ones. Answers come in any order, some twice, and runs crash.
"""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import count

from roundel_contracts.access import Caller
from roundel_contracts.base import Failure
from roundel_contracts.events import run as e
from roundel_contracts.events.memory import MemoryCompleted
from roundel_contracts.events.waits import SignalReceived
from roundel_contracts.problems import Refused
from roundel_review import votes
from roundel_service.notifications import is_adopted
from tests.simulation.gate import core
from tests.simulation.gate.actors import PEOPLE, REQUESTERS, Models, People
from tests.simulation.gate.generator import INPUT, add_triggers, add_waits, random_project
from tests.simulation.gate.oracle import Oracle
from tests.simulation.gate.workers import Workers

MOST_MOVES = 20_000
MOST_TRIGGERED_BY_A_RUN = 2
SEQUELS = (
    *[""] * 5,
    "fork",
    "fork",
    "fork fork",
    "fork fork fork",
    "thread",
    "thread thread",
    "thread fork",
    "fork thread",
)
"""The runs that may follow the first."""


class LiveRun(core.HostedRun):
    def __init__(self, id, original, failed_before):
        super().__init__(id)
        self.original, self.failed_before = original or self, failed_before
        """The run that it is a fork of, however indirectly; and the failed runs of that one's thread."""
        self.ending, self.agents, self.turns, self.requests, self.revoked = None, {}, Counter(), {}, set()
        self.source, self.level, self.triggered = None, original.level if original else 0, 0
        """The run whose event started it, how many triggers led to it, and how many runs it has triggered."""

    def is_related_to(self, other):
        own, their = self.original.source, other.original.source
        if own and their and own is not their:
            return own.level == their.level and their.is_a_rerun_of(own)
        return other.original in (self.original, *self.failed_before)

    def is_a_rerun_of(self, other):
        return self.original is other.original or bool(self.level and self.is_related_to(other))


class World:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.now, numbers = datetime(2030, 1, 1, tzinfo=UTC), count(1)
        self.project = random_project(chance)
        add_waits(self.project, random.Random(f"{seed} waits"))
        add_triggers(self.project, random.Random(f"{seed} triggers"))
        self.started, *self.triggered = (
            core.pinned(documents).model_copy(update={"input": INPUT})
            for documents in (self.project.documents, *(each for _, each in self.project.triggers))
        )
        self.oracle = Oracle(self.project.all_documents, self.project.asks)

        def new_token():
            return f"v{next(numbers)}"

        self.models = Models(seed, self.project, chance, new_token)
        self.people = People(self.project, chance, new_token)
        self.workers = Workers(self.project, chance, self.oracle, new_token)
        self.runs, self.thread, self.network, self.inbox = [], [], [], {}
        self.sequels, self.crashes = chance.choice(SEQUELS).split(), 0
        self.sequels += ["fork"] * len(self.triggered)

    def play(self):
        self.next_in_thread()
        cancels = 0.6 if "thread" in self.sequels else 0.08
        for _ in range(MOST_MOVES):
            open = [run for run in self.runs if not run.ending]
            moves = {self.deliver: 20 * bool(self.network), self.vote: 5 * bool(self.inbox)}
            moves[self.tick] = 0.6 * any(self.timers())
            if any(moves.values()):
                moves |= {self.cancel: cancels * bool(open), self.sequel: 0.7 * bool(self.sequels)}
                self.chance.choices(list(moves), list(moves.values()))[0]()
            elif self.sequels and not open:
                self.sequel()
            else:
                break
        self.oracle.finished()
        return self

    # Runs

    def sequel(self):
        if self.sequels[0] == "fork":
            self.fork()
        elif self.thread[-1].ending:
            self.next_in_thread()
        else:
            return
        del self.sequels[0]

    def new_run(self, original, failed_before):
        self.runs.append(LiveRun(f"run_{len(self.runs):022}", original, failed_before))
        return self.runs[-1]

    def next_in_thread(self):
        last = self.thread[-1] if self.thread else None
        failed = [*last.failed_before, last] if last and last.ending != "run.succeeded" else []
        self.thread.append(self.new_run(None, failed))
        started = self.started.model_copy(update={"thread": "thread", "previous": last and last.id})
        self.submit(self.thread[-1], core.start(started, self.chance.choice(REQUESTERS)))

    def fork(self):
        parent = self.chance.choice(self.runs)
        at, by = self.chance.randint(1, len(parent.stored)), self.chance.choice(REQUESTERS)
        meant = self.chance.random() < 0.12
        fork = self.new_run(parent.original, parent.failed_before)
        self.oracle.forking(fork.id, repeat_writes=meant)
        self.submit(fork, parent.fork(at, by, repeat_writes=meant))

    def trigger(self, source, event):
        run = self.new_run(None, [])
        run.source, run.level = source, source.level + 1
        self.oracle.triggering(run.id, source.id)
        self.submit(run, core.start(self.triggered[source.level], "lin"))

    def sets_off_a_trigger(self, run, data):
        types = [type for type, _ in self.project.triggers[run.level : run.level + 1]]
        is_news = data.TYPE in types and not is_adopted(data.TYPE, data.to_bytes())
        return is_news and run.triggered < MOST_TRIGGERED_BY_A_RUN

    def cancel(self):
        self.submit(self.chance.choice([run for run in self.runs if not run.ending]), core.Cancel("ada"))

    def submit(self, run, input):
        self.now += timedelta(microseconds=1)  # No two commits share a time.
        if self.chance.random() < 0.03:
            run.crash()
            self.crashes += 1
        relatives = [each for each in self.runs if each is not run and run.is_related_to(each)]
        known = len(run.stored)
        try:
            events = run.advance(input, self.now, relatives, [it for it in relatives if it.original is run.original])
        except Refused:
            return
        self.oracle.committed(run.id, run.stored[known:])
        for event in events:
            self.follow(run, event)
            self.dispatch(run, event)

    def follow(self, run, event):
        """Keeps what the models need to know of a run: who is asked, and how often it has answered."""
        match event.data.TYPE:
            case "run.forked":
                for each in event.data.inherited:
                    if each.type in ("step.started", "model.completed"):
                        self.follow(run, each.event())
            case "step.started":
                run.agents[event.step], run.turns[event.step] = event.data.name, 0
            case "model.completed":
                run.turns[event.step] += 1

    def dispatch(self, run, event):
        data = event.data
        if self.sets_off_a_trigger(run, data):
            run.triggered += 1
            self.network.append((self.trigger, run, event))
        match data.TYPE:
            case "tool.requested" | "plugin.requested" if call := run.tool_call(event.seq):
                run.requests[event.seq] = event.step
                self.network.append((self.work, run, call))
            case "model.requested":
                self.network.append((self.ask_model, run, event))
            case "memory.requested":
                nothing_found = MemoryCompleted(request_seq=event.seq, passages=())
                self.network.append((self.submit, run, core.Answered(event.seq, nothing_found)))
            case "signal.awaited" if data.name != "never":
                sent = {"id": "sig", "name": data.name, "data": self.models.new_token(), "sent_by": "psp"}
                signal = SignalReceived(request_seq=event.seq, sent_at=self.now, **sent)
                self.network.append((self.submit, run, core.Answered(event.seq, signal)))
            case "strategy.requested" if answer := run.strategy_answer(event.seq):
                self.network.append((self.submit, run, answer))
            case "step.interrupted":
                run.revoked |= {seq for seq, path in run.requests.items() if f"{path}/".startswith(f"{event.step}/")}
            case "review.requested":
                self.inbox[data.id] = run, data.review()
            case "review.withdrawn":
                self.inbox.pop(data.id, None)
            case "run.succeeded" | "run.failed" | "run.cancelled":
                run.ending = data.TYPE

    # The network and the clock

    def deliver(self):
        handler, run, message = delivery = self.network.pop(self.chance.randrange(len(self.network)))
        handler(run, message)
        if handler == self.submit and self.chance.random() < 0.03:
            self.network.append(delivery)

    def work(self, run, call):
        answer = self.workers.answer(call, revoked=call.request_seq in run.revoked and self.chance.random() < 0.6)
        self.network.append((self.submit, run, core.Answered(call.request_seq, answer)))

    def ask_model(self, run, event):
        about = {"request_seq": event.seq, "model": event.data.model}
        if self.chance.random() < self.workers.trouble / 3:
            outcome = e.ModelFailed(**about, error=Failure(code="model_service", message="Down.", retryable=True))
        else:
            message = self.models.reply(run.agents[event.step], event.step, run.turns[event.step])
            outcome = e.ModelCompleted(**about, message=message)
        self.submit(run, core.Answered(event.seq, outcome))

    def timers(self):
        yield from (review.expires_at for _, review in self.inbox.values())
        yield from (run.wake_at for run in self.runs if not run.ending)

    def tick(self):
        self.now = max(self.now, min(filter(None, self.timers())))
        for run, review in list(self.inbox.values()):
            self.record_votes(run, review, votes.expire(review, self.now))
        for run in self.runs:
            if not run.ending and run.wake_at and run.wake_at <= self.now:
                self.submit(run, core.Wake())

    # People

    def vote(self):
        run, review = self.chance.choice(list(self.inbox.values()))
        if review.expires_at and self.chance.random() < 0.25:
            return self.tick()
        voter = Caller(workspace="default", principal=self.chance.choice(PEOPLE), role="reviewer")
        try:
            payloads = votes.vote(review, self.people.ballot(review), voter, self.now)
        except Refused:
            return None
        return self.record_votes(run, review, payloads)

    def record_votes(self, run, review, payloads):
        for each in payloads:
            if each.TYPE == "review.voted":
                self.oracle.voted(review.id, each.principal, each.decision)
                review = votes.with_vote(review, each)
                self.inbox[review.id] = run, review
            elif each.TYPE == "grant.created":
                self.workers.grants.append(each)
            else:
                del self.inbox[review.id]
                verdict = votes.verdict_of(core.with_verdict(review, each))
                self.network.append((self.submit, run, core.Answered(review.id, verdict)))
