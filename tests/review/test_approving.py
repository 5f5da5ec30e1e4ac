"""No order of votes, edits, expiry, cancel and restart executes a call without a full approval of its arguments.

The run's decider, the review's, the inbox and the worker's pipeline are the real ones. What people did is noted apart.
"""

import random
from datetime import timedelta

import pytest

from roundel import tool
from roundel_contracts.access import Caller
from roundel_contracts.configuration import Permissions
from roundel_contracts.events import Event, decode
from roundel_contracts.policies import Policy
from roundel_contracts.problems import Refused
from roundel_contracts.reviews import Ballot
from roundel_contracts.tool_calls import Returned
from roundel_core.effects.tool import work_for
from roundel_core.kernel import inputs
from roundel_core.kernel.run import RunState
from roundel_core.run import evolve
from roundel_review import votes
from roundel_review.inbox import InboxRow
from roundel_tools.pipeline.invocation import ToolInvocation, WorkerConfig
from roundel_values.scrubber import Scrubber
from tests.core.story import Story, agent, answer_of, model_calls, open_effects

LARGE = {"quorum": 2, "exclude_requester": True, "approvers": ["ada", "grace", "lin", "mo"], "timeout_seconds": 60}
RULES = [
    {"tool": "pay", "action": "ask", "review": {"timeout_seconds": 60}},
    {"tool": "pay", "when": {"arguments.n": {"$gt": 100}}, "action": "ask", "review": LARGE},
    {"tool": "pay", "when": {"arguments.n": {"$gt": 1000}}, "action": "deny"},
]


@tool
def pay(n: int):
    return n


WORKER_CONFIG = WorkerConfig({"pay": pay}, Permissions(rules=RULES), None, Scrubber([]), None, None)


def stored(data):
    return decode(data.TYPE, data.VERSION, data.to_bytes())


class Office:
    def __init__(self, amount):
        self.story = Story(agent()).when(model_calls(("pay", {"n": amount})))
        self.log, self.read, self.seen = [], 0, {}
        self.backers, self.content, self.dead, self.paid, self.cancelled = {}, {}, set(), [], False

    def inbox(self):
        """The inbox, folded from stored bytes each time, as after a restart."""
        self.log += [event.data for event in self.story.log[self.read :] if event.data.TYPE.startswith("review.")]
        self.read, entries = len(self.story.log), {}
        for data in map(stored, self.log):
            if data.TYPE == "review.requested":
                entries[data.id] = InboxRow("default", 0, data.review())
                self.content.setdefault(data.id, data.context["arguments"]["n"])
            else:
                entries[data.id].take(data)
        return [entry.review for entry in entries.values()]

    def look(self, who):
        self.seen[who] = next((review.digest for review in reversed(self.inbox())), None)

    def vote(self, who, decision, amount, looks):
        for review in self.inbox()[-1:]:
            digest = review.digest if looks else self.seen.get(who)
            ballot = Ballot(decision=decision, value={"n": amount} if decision == "modify" else None, digest=digest)
            try:
                payloads = votes.vote(
                    review, ballot, Caller(workspace="w", principal=who, role="member"), self.story.now
                )
            except Refused:
                return
            self.log += payloads
            if payloads[0].TYPE != "review.voted" or decision in ("reject", "abort"):
                self.dead.add(review.id)
                return
            assert digest in (None, review.digest), "a vote counted for content that its voter had not seen"
            if decision == "modify" and amount != self.content[review.id]:
                self.content[review.id], self.backers[review.id] = amount, set()
            self.backers.setdefault(review.id, set()).add(who.lower())

    def expire(self):
        self.story.now += timedelta(seconds=40)
        for review in self.inbox():
            if payloads := votes.expire(review, self.story.now):
                self.log += payloads
                self.dead.add(review.id)

    def deliver(self):
        self.story.when(inputs.Wake(), *(answer_of(votes.verdict_of(each)) for each in self.inbox() if each.decision))

    def settle(self):
        self.deliver()
        self.work()

    def cancel(self):
        self.cancelled = True
        self.story.when(inputs.Cancel("ada"))

    def restart(self):
        self.story.run = RunState(self.story.run.id)
        for event in self.story.log:
            evolve(self.story.run, Event(stored(event.data), event.step, event.actor, event.seq, event.time))

    def work(self):
        for seq, (_, step, call) in open_effects(self.story.run, "tool").items():
            work = work_for(self.story.run, step, call, workspace="w", traceparent="", epoch=0)
            answer = ToolInvocation(work, WORKER_CONFIG).admit([work.effect] if self.cancelled else [])
            if answer is None:
                self.execute(work.arguments["n"], work.approval.review)
            self.story.when(inputs.Answered(seq, answer or Returned(result="paid")))

    def execute(self, amount, review):
        backers = self.backers[review] if amount <= 100 else self.backers[review] & {"grace", "lin", "mo"}
        assert (amount, review in self.dead, self.paid) == (self.content[review], False, []), "not what was approved"
        assert amount <= 1000 and len(backers) >= (2 if amount > 100 else 1), "too few approved it"
        self.paid.append(amount)


ACTS = {"vote": 20, "look": 3, "settle": 6, "deliver": 2, "work": 2, "restart": 2, "expire": 1, "cancel": 0.3}
DECISIONS = {"approve": 12, "modify": 6, "reject": 1, "abort": 0.5}


def play(seed):
    chance = random.Random(seed)
    office = Office(amount := chance.choice([50, 500]))
    for act in ["work", *chance.choices(list(ACTS), list(ACTS.values()), k=25), "settle"]:
        who, (decision,) = (
            chance.choice(["ada", "grace", "Grace", "lin", "mo", "eve"]),
            chance.choices(list(DECISIONS), list(DECISIONS.values())),
        )
        ballot = (who, decision, chance.choice([50, 60, 500, 600, 5000]), chance.random() < 0.6)
        getattr(office, act)(*{"vote": ballot, "look": [who]}.get(act, ()))
    return [(amount, each) for each in office.paid]


def search():
    """Each amount that was asked for, with what was paid."""
    return {each for seed in range(300) for each in play(seed)}


def test_no_order_executes_a_call_without_a_full_approval_of_exactly_its_arguments():
    assert {(50, 50), (500, 500), (500, 50), (500, 600), (50, 500)} <= search()


def test_the_search_finds_an_approval_that_is_stretched_over_a_stricter_rule(monkeypatch):
    monkeypatch.setattr(Policy, "covers", lambda self, other: True)
    with pytest.raises(AssertionError, match="too few approved"):
        search()


def test_the_search_finds_votes_that_outlive_an_edit(monkeypatch):
    right = votes.with_vote

    def wrong(review, voted):
        after = right(review, voted)
        return after.model_copy(update={"votes": (*review.votes, after.votes[-1])})

    monkeypatch.setattr(votes, "with_vote", wrong)
    monkeypatch.setattr("roundel_review.inbox.with_vote", wrong)
    with pytest.raises(AssertionError, match="too few approved"):
        search()
