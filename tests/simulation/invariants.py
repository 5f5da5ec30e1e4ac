"""What must hold in every world. It knows only the stored bytes, and what people and tools really did."""

from collections import Counter

from roundel_core.kernel.progress import CALL_EVENTS
from roundel_core.kernel.run import RunState
from roundel_core.run import evolve
from roundel_core.timeline.views import RunReader, view
from tests.core.story import assert_valid, can_be_told
from tests.simulation.plans import WINDOW
from tests.support.chains import first_broken

_REQUESTS = ("model.requested", "tool.requested", "plugin.requested")


class Invariants:
    def __init__(self, id):
        self.id = id
        self.executions, self.permissions_to_repeat, self.approvals = Counter(), Counter(), []
        self.own_retries, self.top_ups, self.sent_back = set(), Counter(), set()
        self.restored([])

    def restored(self, log):
        """What is known of the log begins again. What happened in the world stays."""
        self.run, self.events, self.compared = RunState(self.id), [], 0
        self.outcomes, self.closings, self.executed_since = Counter(), Counter(), {}
        self.bill, self.paused = Counter(), False
        for record in log:
            self.committed(record)

    def committed(self, record):
        assert not self.run.ended, "an event follows the run's end"
        event = record.event()
        data, type = event.data, record.type.replace("plugin.", "tool.")
        assert event.seq == len(self.events) + 1
        if type in ("model.completed", "model.failed", "tool.completed", "tool.failed"):
            effect = getattr(data, "effect", None) or data.request_seq
            self.outcomes[effect] += 1
            assert self.outcomes[effect] == 1, "an effect has two outcomes"
            if type == "tool.failed" and data.error.code in ("cancelled", "rejected", "review_expired"):
                assert effect not in self.executed_since, "a call that ran is recorded as one that did not"
        if type == "run.forked":
            self.outcomes.update(
                each.data["effect"] for each in data.inherited if each.type in ("tool.completed", "tool.failed")
            )
        if type in ("message.delivered", "message.refused", "message.withdrawn"):
            self.closings[data.id] += 1
            assert self.closings[data.id] == 1, "a message was settled twice"
        self.paused = {"run.paused": True, "run.resumed": False}.get(type, self.paused)
        assert not (self.paused and type in _REQUESTS), "a call began in a pause"
        if type == "tool.requested" and self.run.steps[event.step].depth:
            assert data.tool in ("look", "pay"), "a sub-agent went beyond its tools"
        if type in ("review.decided", "review.withdrawn"):
            self.closings[data.id] += 1
            assert self.closings[data.id] == 1, "a review was closed twice"
        if (
            type == "step.succeeded"
            and (team := self.run.steps[event.step]).team
            and team.team.strategy == "sequential"
        ):
            passed = [
                each
                for each in team.children.values()
                if each.kind == "review" and each.member.spec.on_error != "continue"
            ]
            assert all(each.status == "succeeded" for each in passed), "a team went past a review that nobody approved"
        if type == "review.decided" and data.decision == "retry" and data.id in self.run.reviews:
            asked = next(each.data for each in self.events if getattr(each.data, "id", None) == data.id)
            self.executed_since.pop(asked.effect, None)
        assert len(self.run.progress.reviews) - len(self.run.queued_reviews) <= 5, "a run has too many reviews pending"
        if type == "retry.scheduled" and (step := self.run.steps[event.step]).is_call:
            self.own_retries.add((step.calls[0].key, record.id))
        if type == "retry.scheduled" and data.review and not data.members:
            assert self.run.reviews[data.review].decision == "retry"
            self.sent_back.add(event.step)
        if type == "step.started" and (step := self.run.steps.get(event.step)) and step.status == "succeeded":
            assert any(event.step.startswith(f"{each}/") for each in self.sent_back), (
                "a step that succeeded was started again"
            )
            self.own_retries.update((call.key, record.id) for call in step.calls)
        if type == "step.started" and step and step.status != "succeeded" and step.attempt.sent_back:
            self.own_retries.update((call.key, record.id) for call in step.calls)
        assert can_be_told(event)
        evolve(self.run, event)
        self.events.append(event)

    def voted(self, review, ballot):
        if review.kind in ("tool_approval", "repeat") and ballot.decision in ("approve", "modify"):
            self.approvals.append((review.id, ballot.value or review.context["arguments"]))
        if review.kind == "budget" and not review.context["budget"] and ballot.decision in ("approve", "modify"):
            self.top_ups.update(ballot.value or review.context["top_up"])
        if ballot.decision == "retry" and review.kind == "unknown_outcome":
            self.permissions_to_repeat[review.context["idempotency_key"]] += 1

    def executed(self, call):
        assert not self.outcomes[call.effect], "a write began after its outcome was recorded"
        assert self.events[call.request_seq - 1].data.effect == call.effect, "a write began before its commit"
        calls = self.run.steps[call.step].calls
        earlier = calls[: [each.effect for each in calls].index(call.effect)]
        assert all(self.outcomes[each.effect] for each in earlier), "a write overtook a call before it"
        if call.tool == "pay":
            assert (call.approval.review, call.arguments) in self.approvals, "a call ran that nobody approved"
        self.executed_since[call.effect] = True
        if call.pinned_effect == "write":
            self.executions[call.key] += 1  # By key, so that a repeat under a new effect counts too.
            asked_for = self.permissions_to_repeat[call.key] + sum(key == call.key for key, _ in self.own_retries)
            assert self.executions[call.key] <= 1 + asked_for, "a write ran twice"

    def prompted(self, prompt, request):
        assert_valid(prompt)
        assert request.tokens <= WINDOW, "a prompt is over the window"
        steered = [message.text for message in prompt.messages if message.text.startswith("msg_")]
        assert len(steered) == len(set(steered)), "a message was delivered twice"

    def billed(self, usage):
        """A restore forgets what was spent, so the bill begins again there."""
        self.bill.update(usd=usage.cost_usd, tokens=usage.input_tokens + usage.output_tokens, steps=1)
        for measure, limit in self.run.start.budget.by_measure().items() if self.run.start.budget else ():
            assert self.bill[measure] <= limit + self.top_ups[measure] + 1e-9, "the run spent more than its budget"

    def after_each_step(self, cached):
        progress = self.run.progress
        assert (
            progress.queued_at
            or progress.ended
            or progress.requests
            or progress.reviews
            or progress.retries
            or self.paused
            or not progress.begun
        ), "the run is stuck"
        assert progress.requests | progress.reviews == self.run.effects.keys()
        if cached and self.compared != progress.seq:
            assert view(cached) == view(self.run), "the live run differs from its replay"
            self.compared = progress.seq

    def at_the_end(self, log):
        ended = view(self.run)
        assert self.run.ended, "the run never ended"
        assert first_broken(log) is None
        requested = {getattr(e.data, "effect", e.seq) for e in self.events if e.data.TYPE in _REQUESTS}
        assert requested <= self.outcomes.keys(), "an effect has no outcome"
        assert {step.status for step in ended.steps} <= {"succeeded", "failed", "skipped", "cancelled"}
        assert {handoff.status for handoff in ended.handoffs} <= {"completed", "cancelled", "retry_requested"}
        assert all(message.status != "pending" for message in ended.messages), "a message was dropped"
        assert all(review.status != "pending" for review in ended.reviews)
        skimmed = RunReader(self.id)
        skimmed.take(record for record in log if record.type not in CALL_EVENTS)
        assert view(skimmed.run) == ended, "the run looks different without its calls"
