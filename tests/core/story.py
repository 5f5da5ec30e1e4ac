"""Given what has happened to a run, when an input comes, then these events follow."""

from datetime import UTC, datetime, timedelta

from roundel_contracts.base import Failure
from roundel_contracts.conversation import AssistantMessage, ToolCall, ToolSpec
from roundel_contracts.definitions import model_of
from roundel_contracts.events import Event, decode
from roundel_contracts.events import run as e
from roundel_contracts.reviews import Policy, Verdict, Vote
from roundel_contracts.tool_calls import Allowed, Errored, NeedsApproval, OutcomeUnknown, Returned
from roundel_contracts.views import Frame
from roundel_core.run import inputs
from roundel_core.run.decide import advance
from roundel_core.run.evolve import evolve
from roundel_core.run.pinning import pin
from roundel_core.run.state import Run
from roundel_core.timeline.frames import UNREADABLE, frame
from roundel_core.timeline.replay import view

TOOLS = {
    name: ToolSpec(name=name, description="", parameters={}, effect=effect)
    for name, effect in {"look": "read", "upsert": "idempotent", "pay": "write", "mail": "write"}.items()
}


def can_be_told(event):
    data = event.data
    told = frame(event.seq, event.time, data.TYPE, data.VERSION, event.step, event.actor, data.to_bytes())
    return Frame(**told).summary != UNREADABLE


class Story:
    def __init__(self, *documents, input=None, max_events=10_000):
        self.run, self.log, self.max_events = Run("run_" + "0" * 24), [], max_events
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        start = pin([model_of(each).model_validate(each) for each in documents], TOOLS, {})
        self.when(inputs.Start(start.model_copy(update={"input": input}), "ada"))

    def when(self, *happenings):
        """`last` holds what came of the final one. Each time, the stored bytes must replay to the same run."""
        for each in happenings:
            self.last = advance(self.run, each(self) if callable(each) else each, self.now, self.max_events)
            self.log += self.last
        replayed = Run(self.run.id)
        for event in self.log:
            data = decode(event.data.TYPE, event.data.VERSION, event.data.to_bytes())
            evolve(replayed, Event(data, event.step, event.actor, event.seq, event.time))
        for event in self.last:
            assert can_be_told(event)
        assert view(replayed) == view(self.run)
        return self

    def then(self, *types):
        """Leaving handoffs aside."""
        assert [event.data.TYPE for event in self.last if not isinstance(event.data, e.HandoffEvent)] == list(types)
        return self

    def then_nothing(self):
        assert self.last == []
        return self

    @property
    def view(self):
        return view(self.run)

    def all(self, type):
        return [event.data for event in self.log if type == event.data.TYPE]

    def request(self, type, which):
        """The latest request of a tool or a step by that name."""
        found = [x for x in self.log if type == x.data.TYPE and which in (None, getattr(x.data, "tool", 0), _key(x))]
        return found[-1]


def _key(event):
    return event.step.rpartition("/")[2]


given = Story


def agent(name="agent", **keys):
    return {"name": name, "tools": "*", **keys}


def team(*members, strategy="sequential", name="team", **keys):
    return {"name": name, "strategy": strategy, "members": members, **keys}


def model_says(text="", *tools, step=None):
    def input(story):
        calls = tuple(ToolCall(id=f"c{n}", name=name, arguments={"n": n}) for n, name in enumerate(tools))
        seq = story.request("model.requested", step).seq
        message = AssistantMessage(text=text, tool_calls=calls)
        return inputs.ModelAnswered(e.ModelCompleted(request_seq=seq, model="default", message=message))

    return input


def model_calls(*tools, step=None):
    return model_says("", *tools, step=step)


def model_fails(retryable=True):
    error = Failure(code="model_service", message="down", retryable=retryable)
    return lambda story: inputs.ModelAnswered(
        e.ModelFailed(request_seq=story.request("model.requested", None).seq, model="default", error=error)
    )


def _answer(which, answer):
    def input(story):
        request = story.request("tool.requested", which)
        return inputs.ToolAnswered(request.seq, answer(request.data))

    return input


def returns(which, result="ok"):
    return _answer(which, lambda _: Returned(result=result))


def fails(which, code="tool_error", retryable=True):
    return _answer(which, lambda _: Errored(error=Failure(code=code, message="no", retryable=retryable)))


def revoked(which):
    return fails(which, "cancelled", retryable=False)


def asks(which, **defaults):
    return _answer(
        which, lambda request: NeedsApproval(arguments=request.arguments, defaults=defaults, policy=Policy())
    )


def is_allowed(which):
    return _answer(which, lambda _: Allowed())


def is_lost(which):
    return _answer(which, lambda _: OutcomeUnknown(reason="Its worker died."))


def decided(decision, nth=-1, **fields):
    def input(story):
        review = story.all("review.requested")[nth]
        vote = Vote(principal="grace", decision=decision, at=story.now)
        return inputs.Decided(
            Verdict(**{"id": review.id, "digest": review.digest, **fields}, decision=decision, votes=(vote,))
        )

    return input


def seconds_pass(seconds):
    def input(story):
        story.now += timedelta(seconds=seconds)
        return inputs.Wake()

    return input


cancelled = inputs.Cancel("ada")
restored = inputs.Restored()
