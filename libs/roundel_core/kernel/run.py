"""A run as its events have left it: its steps, and the effects that are open. Only `evolve` changes any of this."""

from collections import UserDict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from roundel_contracts.activations import PromptChange, WorkflowDecision
from roundel_contracts.base import Failure, Instant, Json
from roundel_contracts.breakpoints import Stops
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Agent, Member, StepKind, StepOptions, Team
from roundel_contracts.events import PAYLOADS, Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.events.memory import MemoryRequested
from roundel_contracts.events.waits import SignalAwaited, SignalReceived, TimerFired
from roundel_contracts.gates import Gate
from roundel_contracts.handoffs import StepDirectives
from roundel_contracts.recall import Passage, Recall
from roundel_contracts.reviews import Review
from roundel_contracts.views import ENDED, HandoffStatus, MessageView, RetryView, StepStatus
from roundel_core.accounts import BudgetAccount
from roundel_core.agent.conversation import History
from roundel_core.agent.state import AgentState
from roundel_core.kernel.ledger import NO_RELATIVES, CallState, Ledger, Relatives
from roundel_core.kernel.progress import RunProgress
from roundel_core.kernel.scheduler import Scheduler
from roundel_core.kernel.workflow_state import WorkflowState
from roundel_core.packed import Packed, Unpacked
from roundel_core.strategies.order import MemberOrder
from roundel_core.strategies.tasks import MemberRef
from roundel_core.strategies.team import StrategyDecision

_EDITS_KEPT = 100


class ReviewTable(UserDict[str, Review]):
    """By id. In `data`, the values of a review's context may be `Packed`."""

    def __init__(self) -> None:
        super().__init__()
        self.edited: deque[str] = deque(maxlen=_EDITS_KEPT)
        """The ids of the latest that ended in a `modify`."""

    def __getitem__(self, id: str) -> Review:
        review = self.data[id]
        if Packed not in map(type, review.context.values()):
            return review
        return _with_context(review, lambda value: value.value() if isinstance(value, Packed) else value)

    def pack(self, id: str, packed: Callable[[Json], Json]) -> None:
        if id in self.data:
            self.data[id] = _with_context(self.data[id], packed)


def _with_context(review: Review, change: Callable[[Json], Json]) -> Review:
    return review.model_copy(update={"context": {key: change(value) for key, value in review.context.items()}})


CANCELLED = "cancelled"
"""The code of the failure that stops a step without making it a failed one."""

_ENDED = ENDED | {"skipped"}

Next: TypeAlias = list[Payload | Event]
"""What a step does next. A bare payload is an event of that step."""

EffectKind: TypeAlias = Literal["model", "tool", "lookup", "activation", "review", "timer", "signal"]
EffectId: TypeAlias = int | str
"""The `seq` of a request, or the id of a review."""


class OpenEffect(NamedTuple):
    """Something that a run has asked of the world, and that has no answer yet."""

    kind: EffectKind
    step: "Step"
    call: CallState | None = None
    """The tool call that it is for, or that a review is about."""


@dataclass(slots=True)
class Attempt:
    """Where a step stands with trying again."""

    number: int = 1
    retries_used: int = 0
    sent_back: Review | None = None
    """The verdict that the next attempt answers."""
    failed_at: str | None = None
    """The step in which the last failure arose."""
    inherited: bool = False
    """True in a retry, while the last attempt is one that failed in its parent."""
    gated: int = 0
    """The last attempt whose output was held against the gates."""


@dataclass(slots=True)
class Checks:
    """What a step is held against before it begins and when it ends."""

    gates: tuple[Gate, ...] = ()
    breakpoints: tuple[tuple[str, Stops], ...] = ()
    """Each with the path of the step that it was set on."""
    cleared: bool = False
    """True if a person has let the step begin."""
    input_edited: bool = False
    """True if a person changed the step's input."""


@dataclass(slots=True)
class Lookup:
    """A step's look-ups in memory."""

    recall: Recall
    query: str | None = None
    """What is due to be looked up."""
    rewrites: tuple[str, ...] | None = None
    """None until the model has been asked for them."""
    request: MemoryRequested | None = None
    failure: Failure | None = None
    passages: tuple[Passage, ...] = ()


@dataclass(slots=True)
class MemberRun:
    """When a member ran, among its team's others. Each time is the number of endings that the team had seen by then."""

    step: "Step"
    first_began: int
    began: int
    first_ended: int | None = None
    ended: int = 0
    redo: bool = False
    """True if it ended in an earlier attempt of its team, and the new attempt gives it another go."""
    superseded: bool = False
    """True if its team has had its work done again, by another step."""


class Roster(NamedTuple):
    """A team's members, worked out once however often that team is run."""

    members: Sequence[MemberRef]
    by_id: dict[str, MemberRef]
    order: MemberOrder


@dataclass(slots=True)
class TeamState:
    """What the step of a team, a workflow or a `for_each` keeps."""

    settings: Team | Member
    strategy: str
    roster: Roster
    run: str
    """The run in which it began: in a fork, perhaps the parent. What its strategy records is named after that."""
    gates: tuple[Gate, ...] = ()
    """On its members' outputs."""
    turns: dict[str, MemberRun] = field(default_factory=dict)
    """By key, in the order in which they first began."""
    turns_by_id: dict[str, list[MemberRun]] = field(default_factory=dict)
    endings: list[str] = field(default_factory=list)
    """The key of each member as it ended."""
    open: int = 0
    """How many members have not ended."""
    unpassed: dict[str, str] = field(default_factory=dict)
    """By key: a review in that member which has not been approved."""
    recorded: set[str] = field(default_factory=set)
    """The ids of what its strategy has put in the log."""
    scheduler: Scheduler | None = field(default=None, compare=False)
    """Holds a built-in strategy where it waits. It can be dropped at any time, and is then built again."""
    code: WorkflowState | None = None
    decision: StrategyDecision | WorkflowDecision | None = field(default=None, compare=False)
    """The answer of a user's code. No event holds this: it is acted on at once, or else asked for again."""


@dataclass(slots=True)
class ModelCall:
    """The state of a step that is one model request of a `durable` agent."""

    change: PromptChange
    before: str | None
    """The path of the step whose prompt it changes."""
    request: e.ModelRequested | None = None
    outcome: e.ModelOutcome | None = None
    lost: int = 0
    """How many of its requests were lost with their worker or orchestrator."""


@dataclass(slots=True)
class Step:
    path: str
    parent: str
    """The path of its team, or its parent agent's. Not that step itself: a run without cycles is freed at once."""
    kind: StepKind
    name: str
    member: MemberRef | None
    """None for the run's target, and for a sub-agent."""
    options: StepOptions
    directives: StepDirectives
    held_input: Json
    given: tuple[str, ...]
    """The steps whose outputs it sees."""
    started_at: Instant

    status: StepStatus = "running"
    interrupt: Failure | None = None
    output: Json = None
    error: Failure | None = None
    skipped: str | None = None
    ended_at: Instant | None = None
    edits: tuple[tuple[str, Json], ...] = ()
    """What people have put in the place of its output since it ended, each with the step at which they did."""

    attempt: Attempt = field(default_factory=Attempt)
    checks: Checks = field(default_factory=Checks)
    accounts: tuple[BudgetAccount, ...] = ()
    """Of every budget that it spends from, outermost first."""
    effects: dict[EffectId, EffectKind] = field(default_factory=dict)
    review: str | None = None
    """The review that a `review:` member is, or that of the breakpoint at which another step stands."""
    reviews_asked: int = 0
    calls: list[CallState] = field(default_factory=list)
    """A tool step's call, or those of an agent's current turn."""
    calls_made: int = 0
    children: dict[str, "Step"] = field(default_factory=dict)
    agent: AgentState | None = None
    team: TeamState | None = None
    lookup: Lookup | None = None
    model_call: ModelCall | None = None
    woken_by: TimerFired | SignalReceived | None = None
    """What has ended this attempt's wait, in a `sleep:` or `wait:` member."""
    input = Unpacked[Json]()

    @property
    def key(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def id(self) -> str:
        """What references know the step by."""
        return self.member.id if self.member else self.key

    @property
    def passed_on(self) -> Json:
        """The output as later steps get it."""
        return self.edits[-1][1] if self.edits else self.output

    @property
    def is_call(self) -> bool:
        return self.kind in ("tool", "plugin")

    @property
    def is_for_each(self) -> bool:
        return self.member is not None and self.member.spec.for_each is not None

    @property
    def depth(self) -> int:
        """How many agents are above it, as a sub-agent."""
        return self.agent.depth if self.agent else 0

    @property
    def held_by(self) -> BudgetAccount | None:
        """The budget that its next call waits for."""
        return next((account for account in self.accounts if self.path in account.held), None)

    @property
    def ended(self) -> bool:
        return self.status in _ENDED

    def awaits(self, kind: EffectKind) -> bool:
        return kind in self.effects.values()

    def open_steps(self) -> Iterator["Step"]:
        """This step and those inside it that have not ended, innermost first."""
        if not self.ended:
            for child in self.children.values():
                yield from child.open_steps()
            yield self


@dataclass(slots=True)
class Handoff:
    created: e.HandoffCreated
    history: list[tuple[HandoffStatus, Instant]]

    @property
    def status(self) -> HandoffStatus:
        return self.history[-1][0]


@dataclass(slots=True, weakref_slot=True)
class RunState:
    id: str
    history: History = History()  # noqa: RUF009 - immutable
    """From its thread. It is set before the first step is folded, wherever prompts are needed; no view needs it."""
    relatives: Relatives = NO_RELATIVES
    """From its lineage. It is set before each input; no event is folded by it."""

    start: e.RunStarted = field(init=False)
    started_by: str = ""
    requesters: dict[str, None] = field(default_factory=dict)
    """Who started it and the runs that it was forked from, and the keys that did so for them."""
    created_at: Instant = field(init=False)
    end: e.RunEnded | None = None
    ended_at: Instant | None = None
    pins: list[e.RunPinned] = field(default_factory=list)
    """What has been added to `start` since."""
    paused_for: Failure | None = None
    restored: bool = False
    repeats_others: bool = False
    """True for a fork that is meant to make the writes of other runs again."""
    model: str | None = None
    """The one that a fork has given all its agents."""
    idle: list[tuple[Instant, Instant]] = field(default_factory=list)
    """From where each parent was left until its fork went on. No step took that time."""

    progress: RunProgress = field(default_factory=RunProgress)
    steps: dict[str, Step] = field(default_factory=dict)
    effects: dict[EffectId, OpenEffect] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)
    reviews: ReviewTable = field(default_factory=ReviewTable)
    queued_reviews: dict[str, e.ReviewQueued] = field(default_factory=dict)
    never_asked: set[str] = field(default_factory=set)
    """The reviews that are queued, or were withdrawn while they were."""
    awaited: dict[int, SignalAwaited] = field(default_factory=dict)
    """The signals that steps wait for, by the `seq` of each wait."""
    handoffs: dict[str, Handoff] = field(default_factory=dict)
    """By target."""
    retries: list[RetryView] = field(default_factory=list)
    messages: dict[str, MessageView] = field(default_factory=dict)
    undelivered: dict[str, MessageView] = field(default_factory=dict)
    ticking: dict[int, BudgetAccount] = field(default_factory=dict)
    """The accounts whose clocks run."""
    has_context: bool = False
    """True once memory or a plugin has given something that a handoff's packet may cite."""
    rosters: dict[tuple[int, str | None], tuple[Team | Member, Roster]] = field(default_factory=dict, compare=False)
    """By a team's identity and its `on_error`."""
    largest: int = field(default=0, compare=False)
    """The size of its largest payload that `pack` was told of."""
    pieces: dict[bytes, bytes] = field(default_factory=dict, compare=False, repr=False)
    """Of its `Packed` values, each once."""

    @property
    def root(self) -> Step:
        return self.steps[self.start.target]

    @property
    def ended(self) -> bool:
        return self.progress.ended is not None

    @property
    def output(self) -> Json:
        return self.end.output if isinstance(self.end, e.RunSucceeded | e.RunFailed) else None

    @property
    def error(self) -> Failure | None:
        return self.end.error if isinstance(self.end, e.RunFailed) else None

    @property
    def halting(self) -> bool:
        """Whether the run is on its way to its end. A timeout that may be retried is not that."""
        return bool(self.steps) and self.root.interrupt is not None and not self.root.interrupt.retryable

    @property
    def barred(self) -> tuple[str, ...]:
        """Those of its lineage whom `exclude_requester` bars, besides its own requester."""
        own = (self.started_by, self.start.via)
        return tuple(name for name in dict.fromkeys((*self.requesters, *self.relatives.requesters)) if name not in own)

    @property
    def wake_at(self) -> Instant | None:
        """When the next timer is due, with the clocks of budgets, which stop whenever the run may be dropped."""
        if not self.ticking or self.ended:
            return self.progress.wake_at
        dues = [account.due for account in self.ticking.values() if not self.steps[account.step].interrupt]
        return min(filter(None, [self.progress.wake_at, *dues]), default=None)

    def tool_of(self, step: Step, name: str) -> ToolSpec | None:
        return step.directives.own_tool or self.start.tools.get(name)

    def pin(self, pins: e.RunPinned) -> None:
        self.start = self.start.model_copy(update={key: more | getattr(self.start, key) for key, more in pins})
        self.start = with_model(self.start, self.model) if self.model else self.start

    def seconds_of(self, step: Step, until: Instant) -> float:
        """How long a step had taken by then."""
        took = until - step.started_at
        for left, resumed in self.idle:
            if step.started_at <= left and resumed <= until:
                took -= resumed - left
        return took.total_seconds()

    def open_effect(self, id: EffectId, kind: EffectKind, step: Step, call: CallState | None = None) -> None:
        self.effects[id], step.effects[id] = OpenEffect(kind, step, call), kind

    def close_effect(self, id: EffectId | None) -> None:
        if id and (effect := self.effects.pop(id, None)):
            del effect.step.effects[id]

    def open_steps(self) -> Iterator[Step]:
        return self.root.open_steps() if self.steps else iter(())

    def parent_of(self, step: Step) -> Step | None:
        return self.steps.get(step.parent)

    def and_ancestors(self, step: Step | None) -> Iterator[Step]:
        """A step, and then those around it, from the inside out."""
        while step:
            yield step
            step = self.steps.get(step.parent)

    def teams_around(self, step: Step) -> Iterator[tuple[Step, TeamState, MemberRun]]:
        """Each team around a step, from the inside out, with the turn of its member that holds the step."""
        for inner in self.and_ancestors(step):
            if (outer := self.steps.get(inner.parent)) and outer.team:
                yield outer, outer.team, outer.team.turns[inner.key]

    def definition_of(self, member: Member) -> Agent | Team | None:
        return self.start.definitions[member.definition] if member.definition else None


def with_model(start: e.RunStarted, model: str | None) -> e.RunStarted:
    definitions = {
        name: each.model_copy(update={"model": model}) if model and isinstance(each, Agent) else each
        for name, each in start.definitions.items()
    }
    return start.model_copy(update={"definitions": definitions})


Handler = TypeVar("Handler", bound=Callable[[RunState, Event, Any], None])

HANDLERS: dict[str, Callable[[RunState, Event, Any], None]] = {}


def on(*families: type[Payload]) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update({type: handler for type, model in PAYLOADS.items() if issubclass(model, families)})
        return handler

    return register
