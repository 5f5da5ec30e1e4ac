"""One run in a hostile world, all decided by a seed.

The deciders of runs and reviews are the real ones, and all state goes through stored bytes. The network, the crashes
and the workers' claims are modelled here; `tests/faults` and `tests/chaos` try the real ones.
"""

import random
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from roundel_contracts.access import Caller
from roundel_contracts.base import Failure
from roundel_contracts.concurrency import RunQueue
from roundel_contracts.conversation import Usage
from roundel_contracts.events import run as e
from roundel_contracts.events.memory import MemoryCompleted, MemoryFailed
from roundel_contracts.policies import Policy
from roundel_contracts.problems import Refused
from roundel_contracts.recall import Passage
from roundel_contracts.records import Head, Record
from roundel_contracts.reviews import Ballot
from roundel_contracts.tool_calls import Allowed, CallTool, Errored, NeedsApproval, OutcomeUnknown, Returned
from roundel_contracts.views import NewMessage
from roundel_core.agent.conversation import History, size_of
from roundel_core.agent.routing import LOST, TOO_LONG
from roundel_core.effects import activation, tool
from roundel_core.effects.model import prompt
from roundel_core.kernel import inputs
from roundel_core.kernel.inputs import DecisionContext
from roundel_core.kernel.run import RunState
from roundel_core.review_policies import with_verdict
from roundel_core.run import decide, evolve
from roundel_core.strategies.custom import evaluate
from roundel_core.tool_calls import call_digest
from roundel_review import votes
from tests.core.story import answer_of
from tests.simulation.casts import own
from tests.simulation.invariants import Invariants
from tests.simulation.plans import MODELS, model_reply, random_start

RUN, EARLIER = "run_" + "0" * 22, "run_" + "1" * 22
STORMY_STEPS, CALM_STEPS = 250, 5000
REVOKED = Errored(error=Failure(code="cancelled", message="Revoked."))
UNKNOWN = OutcomeUnknown(reason="Nobody knows.")
GRACE = Caller(workspace="default", principal="grace", role="reviewer")
AROUND = DecisionContext(MODELS)


@dataclass
class Attempt:
    """A worker that holds a claim. If the claim is taken from it, it was frozen, and may still report."""

    call: CallTool
    answer: object = None


class World:
    def __init__(self, seed, id=RUN):
        self.id = id
        self.seed, self.chance, self.now = seed, random.Random(seed), datetime(2030, 1, 1, tzinfo=UTC)
        self.log, self.claims, self.inbox = [], {}, {}  # What Postgres holds.
        self.backup, self.epoch = None, 0
        self.run, self.network, self.attempts = None, [], []  # What a crash loses.
        self.stormy, self.called = False, {}
        self.invariants = Invariants(id)

    def play(self):
        history = self.chance.choice([History()] * 5 + [None])
        start = random_start(self.chance).model_copy(update={"previous": None if history else EARLIER})
        if self.seed % 5 == 0:
            start = start.model_copy(update={"queue": RunQueue(target="team", key="ann", limit=1)})
        self.submit(inputs.Start(start, "ada", history))
        return self.go_on(STORMY_STEPS)

    def go_on(self, stormy_steps):
        ordinary = {self.deliver: 30, self.work: 8, self.vote: 3, self.chase: 2, self.tick: 2}
        faults = {self.lose: 3, self.repeat: 4, self.crash: 1, self.kill_worker: 1, self.back_up: 0.5}
        faults |= {self.cancel: 0.15, self.restore: 0.2, self.steer: 0.7, self.pause: 0.2}
        for step in range(stormy_steps + CALM_STEPS):
            self.stormy = step < stormy_steps
            moves = ordinary | faults if self.stormy else ordinary
            self.chance.choices(list(moves), list(moves.values()))[0]()
            self.invariants.after_each_step(self.run)
            if self.invariants.run.ended and not self.network and not self.attempts:
                break
        self.invariants.at_the_end(self.log)
        return self

    def happens(self, probability):
        return self.stormy and self.chance.random() < probability

    def send(self, handler, *arguments):
        self.network.append((self.epoch, handler, arguments))

    # The network

    def deliver(self):
        if self.network:
            epoch, handler, arguments = self.network.pop(self.chance.randrange(len(self.network)))
            if epoch == self.epoch:
                handler(*arguments)

    def lose(self):
        if self.network:
            del self.network[self.chance.randrange(len(self.network))]

    def repeat(self):
        self.network += self.chance.sample(self.network, min(1, len(self.network)))

    # The orchestrator

    def fold(self):
        if self.run is None:
            self.run = RunState(self.id)
            for record in self.log:
                evolve(self.run, record.event())
        return self.run

    def submit(self, input, *, surely=False):
        self.now += timedelta(microseconds=1)  # No two commits share a time.
        try:
            events = decide.advance(self.fold(), input, self.now, AROUND)
        except Refused:
            return
        if self.happens(0.03) and not surely:  # It dies before the commit.
            self.crash()
            return
        for event in events:
            head = self.log[-1].head if self.log else Head()
            self.log.append(Record.seal(event, "default", self.id, head, "", self.chance.randbytes(16)))
            self.invariants.committed(self.log[-1])
            if isinstance(event.data, e.ReviewRequested):
                self.inbox[event.data.id] = event.data.review()
        # A budget that a late timer overdrew falls due again the moment that its clock goes on.
        overdue = isinstance(input, inputs.Wake) and self.run.wake_at and self.run.wake_at <= self.now
        if not isinstance(input, inputs.NoteRestore) and not overdue:
            assert decide.advance(self.run, input, self.now, AROUND) == [], "a repeated input had an effect"
        if self.happens(0.03):  # It dies before the effects.
            self.crash()
            return
        self.start_effects({event.seq for event in events})

    def start_effects(self, seqs):
        for seq, (kind, step, call) in [each for each in self.fold().effects.items() if each[0] in seqs]:
            if kind == "activation":
                decision = evaluate(own, activation.work_for(self.run, step, AROUND)[2])
                self.send(self.submit, inputs.Answered(seq, decision))
            elif kind == "lookup":
                passages = (Passage(kind="memory", source="mem_1", text=str(seq)),)
                found = MemoryCompleted(request_seq=seq, passages=passages)
                outcome = MemoryFailed(request_seq=seq, error=self.failure()) if self.happens(0.2) else found
                self.send(self.submit, answer_of(outcome))
            elif kind == "tool":
                work = tool.work_for(self.run, step, call, workspace="default", traceparent="", epoch=self.epoch)
                self.send(self.take, work, REVOKED if step.interrupt else None)
            else:
                self.invariants.prompted(asked := prompt(step), step.agent.request)
                self.send(self.call_model, seq, (step.path, step.name), asked, step.interrupt)

    def chase(self):
        if len(self.network) < 20:
            self.submit(self.chance.choice([inputs.Begin(), inputs.Pause("ada", paused=False)]))
            if self.fold().progress.queued_at:
                since = takewhile(lambda name: name != "run.queued", (it.type for it in reversed(self.log)))
                assert not any(name.endswith((".started", ".requested")) for name in since), "a queued run began"
                self.send(self.submit, inputs.Admit())
            self.start_effects(self.fold().progress.requests)
            for review in self.inbox.values():
                if review.decision and review.id in self.run.progress.reviews:
                    self.send(self.submit, answer_of(votes.verdict_of(review)))

    def tick(self):
        self.now += timedelta(seconds=self.chance.choice([0.1, 1, 4]))
        self.submit(inputs.Wake())
        for review in list(self.inbox.values()):
            self.settle_review(review, votes.expire(review, self.now))

    def crash(self):
        self.run = None

    def cancel(self):
        self.send(self.submit, inputs.Cancel("ada"))

    def pause(self):
        self.send(self.submit, inputs.Pause("ada"))

    def steer(self):
        run = self.fold()
        if run.undelivered and self.happens(0.3):
            return self.send(self.submit, inputs.Withdraw(self.chance.choice(list(run.undelivered)), "ada"))
        id, step = f"msg_{self.chance.getrandbits(32)}", self.chance.choice([None, *run.steps])
        message = NewMessage(content=id, step=step, priority=self.chance.randint(0, 10))
        return self.send(self.submit, inputs.Steer(id, message, "ada"))

    def call_model(self, seq, step, asked, interrupt):
        """A request is made once. If its outcome is then lost, the run's next owner records that."""
        about, unknown = {"request_seq": seq, "model": asked.model}, Usage(estimated=True)
        if (self.epoch, seq) in self.called:
            lost = Failure(code=LOST, message="Gone.", retryable=True)
            outcome = (
                e.ModelFailed(**about, error=lost, usage=unknown) if self.happens(0.2) else self.called[self.epoch, seq]
            )
            return self.send(self.submit, answer_of(outcome))
        read, written = sum(map(size_of, asked.messages)) // 4 + 200, self.chance.randint(1, 100)
        usage = Usage(input_tokens=read, output_tokens=written, cost_usd=(read * 10 + written * 40) / 1e6)
        outcome = e.ModelCompleted(**about, message=model_reply(self.seed, *step, asked), usage=usage)
        if self.happens(0.02):
            outcome = e.ModelFailed(**about, error=Failure(code=TOO_LONG, message="Too long."))
        else:
            self.invariants.billed(usage)
            if interrupt or self.happens(0.15):
                outcome = e.ModelFailed(**about, error=interrupt or self.failure(), usage=unknown, partial="Do")
        self.called[self.epoch, seq] = outcome
        return self.send(self.submit, answer_of(outcome))

    def failure(self):
        return Failure(code="failed", message="It failed.", retryable=self.chance.random() < 0.8)

    # Workers. `pay` needs approval, and the other tools do not.

    def take(self, call, early):
        if early is None and (call.tool == "pay" or call.must_ask):
            approved = call.approval and call.approval.digest == call_digest(call.tool, call.arguments)
            approved = approved and not call.must_ask
            policy = Policy(timeout_seconds=self.chance.choice([None, 10]))
            early = None if approved else NeedsApproval(arguments=call.arguments, policy=policy)
        if call.check_only or call.pinned_effect == "read":
            return self.answer(call, early or (Allowed() if call.check_only else self.result()))
        early = UNKNOWN if call.doubtful and call.pinned_effect == "write" and early in (None, REVOKED) else early
        claim = self.claims.get(call.request_seq)
        if isinstance(claim, Attempt):
            if any(claim is attempt for attempt in self.attempts) and not self.happens(0.2):
                return None  # Its worker is alive, and has not been frozen past its claim.
            claim, early = None, UNKNOWN if early or call.pinned_effect == "write" else None
        self.claims[call.request_seq] = claim = claim or early or Attempt(call)
        return self.attempts.append(claim) if isinstance(claim, Attempt) else self.answer(call, claim)

    def work(self):
        """One worker executes, or stores the answer of its execution."""
        if not self.attempts:
            return
        attempt = self.attempts.pop(self.chance.randrange(len(self.attempts)))
        call, claim = attempt.call, self.claims[attempt.call.request_seq]
        if attempt.answer:
            if isinstance(claim, Attempt | OutcomeUnknown):
                self.claims[call.request_seq] = claim = attempt.answer
            self.answer(call, claim)
        elif claim is attempt:  # Otherwise its start-by time has passed.
            self.invariants.executed(call)
            attempt.answer = self.result()
            self.attempts.append(attempt)

    def kill_worker(self):
        del self.attempts[: self.chance.randint(0, 2)]

    def result(self):
        return (
            Errored(error=self.failure())
            if self.happens(0.15)
            else Returned(result="ok " * self.chance.choice([1, 300, 3000]))
        )

    def answer(self, call, answer):
        self.send(self.submit, inputs.Answered(call.request_seq, answer))

    # People, who also answer reviews that are closed already.

    def vote(self):
        pending = [review for review in self.inbox.values() if review.status == "pending" or self.happens(0.3)]
        if not pending:
            return
        review = self.chance.choice(pending)
        decision = self.chance.choices(["approve", "reject", "modify", "retry", "abort"], [8, 4, 4, 4, 0.3])[0]
        value = {"usd": 0.1, "steps": 2} if review.kind == "budget" else {"n": self.chance.randint(100, 999)}
        ballot = Ballot(decision=decision, value=value if decision == "modify" else None)
        try:
            payloads = votes.vote(review.model_copy(update={"value_schema": None}), ballot, GRACE, self.now)
        except Refused:
            return
        if payloads[0].TYPE == "review.voted":
            self.invariants.voted(review, ballot)
        self.settle_review(review, payloads)

    def settle_review(self, review, payloads):
        if payloads:
            self.inbox[review.id] = with_verdict(review, payloads[-1])
            self.send(self.submit, answer_of(votes.verdict_of(self.inbox[review.id])))

    # Postgres

    def back_up(self):
        self.backup = list(self.log), deepcopy(self.claims), dict(self.inbox)

    def restore(self):
        if self.backup:
            (self.log, self.claims, self.inbox), self.backup = self.backup, None
            self.run, self.attempts, self.epoch = None, [], self.epoch + 1
            self.invariants.restored(self.log)
            self.submit(inputs.NoteRestore(), surely=True)
