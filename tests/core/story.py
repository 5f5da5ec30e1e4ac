"""Given what has happened to a run, when an input comes, then these events follow."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from roundel_contracts.base import Failure
from roundel_contracts.conversation import AssistantMessage, ToolCall, ToolSpec, Usage
from roundel_contracts.definitions import model_of
from roundel_contracts.events import Event, decode
from roundel_contracts.events import run as e
from roundel_contracts.events.memory import MemoryCompleted, MemoryFailed
from roundel_contracts.models import ModelCard, ModelConfig
from roundel_contracts.policies import Policy
from roundel_contracts.recall import Passage
from roundel_contracts.reviews import Verdict, Vote
from roundel_contracts.tool_calls import Allowed, Errored, NeedsApproval, OutcomeUnknown, Returned
from roundel_contracts.views import Frame, NewMessage, NewRun, StrategyView
from roundel_core.agent.conversation import History
from roundel_core.effects.model import prompt
from roundel_core.kernel import inputs
from roundel_core.kernel.inputs import DecisionContext
from roundel_core.kernel.run import RunState
from roundel_core.run import advance, evolve
from roundel_core.strategies import BUILT_IN
from roundel_core.timeline.frames import UNREADABLE, frame
from roundel_core.timeline.views import view
from roundel_core.validation import ValidationContext
from roundel_core.validation.pins import pin
from roundel_models.registry import card_of
from roundel_tools.builtin import in_run

TOOLS = {
    name: ToolSpec(name=name, description="", parameters={}, effect=effect)
    for name, effect in {"look": "read", "upsert": "idempotent", "pay": "write", "mail": "write"}.items()
}
TOOLS["notes.file"] = ToolSpec(name="notes.file", description="", parameters={}, effect="write", plugin="notes")
OWN_STRATEGY = {"own": StrategyView(name="own", description="", version=1, built_in=False)}
OWN_TOOLS = {tool.spec.name: tool.spec for tool in (in_run.task, in_run.todo, in_run.ask_human)}


@dataclass(eq=False)
class Model:
    card: ModelCard
    config: ModelConfig
    health: str = "healthy"
    breaker: str = "closed"


def models(**settings):
    """The models of a run. The default one is never retried, so that its failure is its step's."""
    configs = {name: ModelConfig(provider="test", **keys) for name, keys in settings.items()}
    configs = configs or {"default": ModelConfig(provider="test", retries={"times": 0})}
    return {name: Model(card_of(name, config), config) for name, config in configs.items()}


def can_be_told(event):
    data = event.data
    told = frame(event.seq, event.time, data.TYPE, data.VERSION, event.step, event.actor, data.to_bytes())
    return Frame(**told).summary != UNREADABLE


def assert_valid(prompt):
    assert prompt.messages[0].role == "user", "a conversation does not begin with the user"
    expected = []
    for message in prompt.messages:
        if message.role == "tool":
            assert expected and message.call_id == expected.pop(0), "a result is not in its call's place"
        else:
            assert not expected, "a call has no result"
            expected = [call.id for call in getattr(message, "tool_calls", ())]
    assert not expected, "a call has no result"
    assert prompt.messages[-1].role != "assistant", "the model is asked to answer itself"


def stored(event):
    data = decode(event.data.TYPE, event.data.VERSION, event.data.to_bytes())
    return Event(data, event.step, event.actor, event.seq, event.time)


def pinned(documents):
    return pin(
        [model_of(each).model_validate(each) for each in documents],
        ValidationContext({}, TOOLS | OWN_TOOLS, (), strategies=BUILT_IN | OWN_STRATEGY, denied=["mail"]),
        {},
    )


class Story:
    def __init__(self, *documents, input=None, budget=None, breakpoints=None, history=History(), **circumstances):  # noqa: B008
        self.run, self.log, self.prompts = RunState("run_" + "0" * 24), [], {}
        self.around = DecisionContext(**{"models": models(), "max_events": 10_000, **circumstances})
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        start = pinned(documents)
        new = NewRun(target=start.target, input=input, budget=budget, breakpoints=breakpoints)
        more = {key: getattr(new, key) for key in ("input", "budget", "breakpoints")}
        self.when(
            inputs.Start(start.model_copy(update={**more, "previous": None if history else "run_1"}), "ada", history)
        )

    def when(self, *happenings):
        """`last` holds what came of the final one. Each time, the stored bytes must replay to the same run."""
        for each in happenings:
            self.last = advance(self.run, each(self) if callable(each) else each, self.now, self.around)
            self.log += self.last
            for event in self.last:
                if event.data.TYPE == "model.requested":
                    self.prompts[event.seq] = self.prompt = prompt(self.run.steps[event.step])
                    assert_valid(self.prompt)
        replayed = RunState(self.run.id, history=self.run.history)
        for event in self.log:
            evolve(replayed, stored(event))
            if event.seq in self.prompts and event in self.last:
                assert prompt(replayed.steps[event.step]) == self.prompts[event.seq]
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
        found = [
            x for x in self.log if x.data.TYPE in type.split() and which in (None, getattr(x.data, "tool", 0), _key(x))
        ]
        return found[-1]


def _key(event):
    return event.step.rpartition("/")[2]


given = Story


def answer_of(outcome):
    """The input that a model's or memory's outcome, or a verdict, is."""
    return inputs.Answered(outcome.id if isinstance(outcome, Verdict) else outcome.request_seq, outcome)


def open_effects(run, *kinds):
    return {id: effect for id, effect in run.effects.items() if effect.kind in kinds}


def agent(name="agent", **keys):
    return {"name": name, "tools": "*", **keys}


def team(*members, strategy="sequential", name="team", **keys):
    return {"name": name, "strategy": strategy, "members": members, **keys}


def model_says(text="", *tools, step=None, opaque=None, **usage):
    """A tool is a name, or a name and its arguments."""

    def input(story):
        pairs = [(tool, {"n": n}) if isinstance(tool, str) else tool for n, tool in enumerate(tools)]
        calls = tuple(ToolCall(id=f"c{n}", name=name, arguments=arguments) for n, (name, arguments) in enumerate(pairs))
        request = story.request("model.requested", step)
        message = AssistantMessage(text=text, tool_calls=calls, opaque=opaque)
        return answer_of(
            e.ModelCompleted(request_seq=request.seq, model=request.data.model, message=message, usage=Usage(**usage))
        )

    return input


def model_calls(*tools, **more):
    return model_says("", *tools, **more)


def model_fails(retryable=True, code="model_service", step=None, **fields):
    def input(story):
        request, error = story.request("model.requested", step), Failure(code=code, message="down", retryable=retryable)
        return answer_of(e.ModelFailed(request_seq=request.seq, model=request.data.model, error=error, **fields))

    return input


def model_stops(step=None, **fields):
    return model_fails(False, "cancelled", step, **fields)


def message(id, content=None, **fields):
    return inputs.Steer(id, NewMessage(content=content or id, **fields), "ada")


def _answer(which, answer):
    def input(story):
        request = story.request("tool.requested plugin.requested", which)
        return inputs.Answered(request.seq, answer(request.data))

    return input


def returns(which, result="ok"):
    return _answer(which, lambda _: Returned(result=result))


def fails(which, code="tool_error", retryable=True):
    return _answer(which, lambda _: Errored(error=Failure(code=code, message="no", retryable=retryable)))


def revoked(which):
    return fails(which, "cancelled", retryable=False)


def asks(which, policy=None, **defaults):
    return _answer(
        which,
        lambda request: NeedsApproval(arguments=request.arguments, defaults=defaults, policy=Policy(**policy or {})),
    )


def is_allowed(which):
    return _answer(which, lambda _: Allowed())


def is_lost(which):
    return _answer(which, lambda _: OutcomeUnknown(reason="Its worker died."))


def decided(decision, nth=-1, by=("grace",), **fields):
    def input(story):
        review = story.all("review.requested")[nth]
        votes = tuple(Vote(principal=each, decision=decision, at=story.now) for each in by)
        return answer_of(
            Verdict(**{"id": review.id, "digest": review.digest, **fields}, decision=decision, votes=votes)
        )

    return input


def memory_gives(*texts, kind="document"):
    passages = tuple(Passage(kind=kind, source="guide.md", place="Refunds", text=text) for text in texts)
    return lambda story: answer_of(
        MemoryCompleted(request_seq=story.request("memory.requested", None).seq, passages=passages)
    )


def memory_fails(story):
    error = Failure(code="service_unavailable", message="It is away.", retryable=True)
    return answer_of(MemoryFailed(request_seq=story.request("memory.requested", None).seq, error=error))


def seconds_pass(seconds):
    def input(story):
        story.now += timedelta(seconds=seconds)
        return inputs.Wake()

    return input


cancelled = inputs.Cancel("ada")
restored = inputs.NoteRestore()
paused, resumed = inputs.Pause("ada"), inputs.Pause("ada", paused=False)
