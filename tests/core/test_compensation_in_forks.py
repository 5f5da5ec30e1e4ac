"""A fork undoes each write that it shares once, and leaves alone what another run has made since."""

from datetime import UTC, datetime, timedelta

import pytest

from roundel_contracts.access import Caller
from roundel_contracts.base import Failure
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.policies import Policy
from roundel_contracts.reviews import Ballot
from roundel_contracts.tool_calls import Allowed, Errored, NeedsApproval, Returned
from roundel_core.review_policies import with_verdict
from roundel_core.strategies import BUILT_IN
from roundel_core.validation import ValidationContext, check_all
from roundel_core.validation.pins import pin
from roundel_review import votes
from tests.simulation.gate import core

TOOLS = {
    name: ToolSpec(name=name, description="", parameters={}, effect=effect, compensates="." in name)
    for name, effect in {"pay": "write", "pay.compensate": "write", "look": "read", "fail": "read"}.items()
}
REVIEWER = Caller(workspace="default", principal="grace", role="reviewer")


class Lineage:
    """The runs of a team of these tools, with `compensate: true`. Each goes on only when it is told to."""

    def __init__(self, *tools):
        members = [{"id": f"m{nth}", "tool": tool} for nth, tool in enumerate(tools)]
        team = {"kind": "team", "name": "books", "strategy": "sequential", "compensate": True, "members": members}
        context = ValidationContext({}, TOOLS, ("default",), strategies=BUILT_IN)
        ((definition, _),) = check_all([team], context)
        self.runs, self.executed, self.now = [], [], datetime(2030, 1, 1, tzinfo=UTC)
        self.parent = self.begin(core.start(pin([definition], context, {}).model_copy(update={"input": {}}), "ada"))

    def begin(self, input):
        self.runs.append(run := core.HostedRun(f"run_{len(self.runs):022}"))
        self.submit(run, input)
        return run

    def fork(self):
        return self.begin(self.parent.fork(len(self.parent.stored), "ada", repeat_writes=False))

    def submit(self, run, input):
        self.now += timedelta(seconds=1)
        others = [each for each in self.runs if each is not run]
        run.advance(input, self.now, others, others)

    def step(self, run, **decisions):
        """Answers what the run waits for. A review is decided by its kind."""
        (id,) = run.state.effects
        if review := run.state.reviews.get(id):
            voted, verdict = votes.vote(review, Ballot(decision=decisions[review.kind]), REVIEWER, self.now)
            answer = votes.verdict_of(with_verdict(votes.with_vote(review, voted), verdict))
        elif (call := run.tool_call(id)).must_ask:
            answer = NeedsApproval(arguments=call.arguments, policy=Policy())
        elif call.check_only:
            answer = Allowed()
        elif call.tool == "fail":
            answer = Errored(error=Failure(code="tool_error", message="It failed."))
        else:
            self.executed += [call.tool] * (call.tool != "look")
            answer = Returned(result="done")
        self.submit(run, core.Answered(id, answer))

    def finish(self, run, **decisions):
        for _ in range(30):
            if end := run.state.end:
                return end.TYPE, end.compensated
            self.step(run, **decisions)
        raise AssertionError("The run does not end.")


def test_a_fork_ends_when_its_parent_has_undone_their_write_in_a_step_of_another_name():
    lineage = Lineage("pay", "look", "look", "fail")
    lineage.step(lineage.parent)
    fork = lineage.fork()
    lineage.submit(lineage.parent, core.Cancel("ada"))
    assert lineage.finish(lineage.parent, before_task="approve") == ("run.cancelled", ("books/m0",))
    assert lineage.finish(fork, before_task="approve", repeat="reject") == ("run.failed", ("books/m0",))
    assert lineage.executed == ["pay", "pay.compensate"]


def test_a_write_whose_result_a_fork_adopted_is_left_to_the_run_that_made_it():
    lineage = Lineage("look", "pay", "fail")
    fork = lineage.fork()
    lineage.step(lineage.parent)
    lineage.step(lineage.parent)
    assert lineage.finish(fork, repeat="reject", before_task="approve") == ("run.failed", ())
    assert lineage.finish(lineage.parent, before_task="approve") == ("run.failed", ("books/m1",))
    assert lineage.executed == ["pay", "pay.compensate"]


def test_a_write_in_doubt_that_a_fork_ran_under_its_parents_key_is_undone_once():
    lineage = Lineage("pay", "fail")
    fork = lineage.fork()
    assert lineage.finish(fork, unknown_outcome="retry", before_task="approve") == ("run.failed", ("books/m0",))
    assert lineage.executed == ["pay", "pay.compensate"]


@pytest.mark.parametrize("forked", ["before the write", "after the write"])
def test_a_run_asks_before_it_undoes_a_write_that_a_fork_has_succeeded_with(forked):
    lineage = Lineage("look", "pay", "look")
    early = lineage.fork() if forked == "before the write" else None
    lineage.step(lineage.parent)
    lineage.step(lineage.parent)
    assert lineage.finish(early or lineage.fork(), repeat="reject") == ("run.succeeded", ())
    lineage.submit(lineage.parent, core.Cancel("ada"))
    assert (lineage.finish(lineage.parent, before_task="reject"), lineage.executed) == (("run.cancelled", ()), ["pay"])


def test_a_run_undoes_unasked_what_it_wrote_after_its_fork_had_parted():
    lineage = Lineage("look", "pay", "fail")
    lineage.fork()
    assert lineage.finish(lineage.parent) == ("run.failed", ("books/m1",))
