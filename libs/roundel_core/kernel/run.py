"""The state of a run: its steps, reviews and open effects. Only `evolve` changes it, through `@on` handlers."""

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
    """A run's reviews by id. In `data`, large context values may be `Packed`, so that reviews share them."""

    def __init__(self) -> None:
        super().__init__()
        self.edited: deque[str] = deque(maxlen=_EDITS_KEPT)
        """The ids of the latest reviews that were decided with `modify`."""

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

STEP_ENDINGS = (e.StepSucceeded, e.StepFailed, e.StepSkipped, e.StepCancelled)
_ENDED = ENDED | {"skipped"}

Next: TypeAlias = list[Payload | Event]
"""The events that a step decides on. A bare payload is an event of that step."""

EffectKind: TypeAlias = Literal["model", "tool", "lookup", "activation", "review", "timer", "signal"]
EffectId: TypeAlias = int | str
"""The `seq` of a request, or the id of a review."""


class OpenEffect(NamedTuple):
    """Something that a run has asked of the world, and that has no answer yet."""

    kind: EffectKind
    step: "Step"
    call: CallState | None = None
    """The tool call that the effect is for, or that a review is about."""


@dataclass(slots=True)
class Attempt:
    """A step's current attempt, and its use of retries."""

    number: int = 1
    retries_used: int = 0
    sent_back: Review | None = None
    """The review whose `retry` decision the next attempt answers."""
    failed_at: str | None = None
    """The step in which the last failure arose."""
    inherited: bool = False
    """True in a retry, while the last attempt is one that failed in its parent."""
    gated: int = 0
    """The number of the last attempt whose output the gates have checked."""


@dataclass(slots=True)
class Checks:
    """The gates and breakpoints that apply to a step."""

    gates: tuple[Gate, ...] = ()
    breakpoints: tuple[tuple[str, Stops], ...] = ()
    """The breakpoints, each with the path of the step that it was set on."""
    cleared: bool = False
    """True if a person has let the step begin."""
    input_edited: bool = False
    """True if a person changed the step's input."""


@dataclass(slots=True)
class Lookup:
    """A step's look-ups in memory."""

    recall: Recall
    query: str | None = None
    """The query that is waiting to be looked up."""
    rewrites: tuple[str, ...] | None = None
    """The model's rewordings of the query, or None until it has been asked."""
    request: MemoryRequested | None = None
    failure: Failure | None = None
    passages: tuple[Passage, ...] = ()


@dataclass(slots=True)
class MemberRun:
    """One member's step within its team. Each time is the number of members that had ended by then."""

    step: "Step"
    first_began: int
    began: int
    first_ended: int | None = None
    ended: int = 0
    redo: bool = False
    """True if the step ended in an earlier attempt of the team, and must run again in this one."""
    superseded: bool = False
    """True if the team has had another step redo this one's work."""


class Roster(NamedTuple):
    """A team's members, worked out once however often that team is run."""

    members: Sequence[MemberRef]
    by_id: dict[str, MemberRef]
    order: MemberOrder


@dataclass(slots=True)
class TeamState:
    """The state of a team, a workflow or a `for_each`."""

    settings: Team | Member
    strategy: str
    roster: Roster
    run: str
    """The id of the run in which the team began, perhaps a fork's parent. Its strategy's record ids derive from it."""
    gates: tuple[Gate, ...] = ()
    """The gates on the members' outputs."""
    turns: dict[str, MemberRun] = field(default_factory=dict)
    """The members' steps by key, in the order in which they first began."""
    turns_by_id: dict[str, list[MemberRun]] = field(default_factory=dict)
    endings: list[str] = field(default_factory=list)
    """The members' keys, in the order in which they ended."""
    open: int = 0
    """How many members have not ended."""
    unpassed: dict[str, str] = field(default_factory=dict)
    """The path of a review that was not approved, by the key of the member that contains it."""
    recorded: set[str] = field(default_factory=set)
    """The ids of the records that the strategy has put in the log."""
    scheduler: Scheduler | None = field(default=None, compare=False)
    """The suspended built-in strategy. It is only a cache, and is rebuilt when dropped."""
    code: WorkflowState | None = None
    decision: StrategyDecision | WorkflowDecision | None = field(default=None, compare=False)
    """The latest answer of a user's code. No event stores it: it is used at once, or requested again."""


@dataclass(slots=True)
class ModelCall:
    """The state of a step that is one model request of a `durable` agent."""

    change: PromptChange
    before: str | None
    """The path of the earlier model step to whose prompt `change` applies."""
    request: e.ModelRequested | None = None
    outcome: e.ModelOutcome | None = None
    lost: int = 0
    """How many requests were lost with their worker or orchestrator."""


@dataclass(slots=True)
class Step:
    path: str
    parent: str
    """The path of the step's team or parent agent. It is no reference, since a run without cycles is freed at once."""
    kind: StepKind
    name: str
    member: MemberRef | None
    """The team member that the step runs. None for the run's target and for a sub-agent."""
    options: StepOptions
    directives: StepDirectives
    held_input: Json
    given: tuple[str, ...]
    """The paths of the steps whose outputs this step sees."""
    started_at: Instant

    status: StepStatus = "running"
    interrupt: Failure | None = None
    output: Json = None
    error: Failure | None = None
    skipped: str | None = None
    ended_at: Instant | None = None
    edits: tuple[tuple[str, Json], ...] = ()
    """Reviewers' replacements of the output since the step ended, each with the path of the reviewing step."""

    attempt: Attempt = field(default_factory=Attempt)
    checks: Checks = field(default_factory=Checks)
    accounts: tuple[BudgetAccount, ...] = ()
    """The accounts of all budgets that the step spends from, outermost first."""
    effects: dict[EffectId, EffectKind] = field(default_factory=dict)
    review: str | None = None
    """The id of a `review:` member's review, or of the breakpoint's review at which the step waits."""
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
    """The event that ended this attempt of a `sleep:` or `wait:` member."""
    input = Unpacked[Json]()

    @property
    def key(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def id(self) -> str:
        """The id by which references name the step."""
        return self.member.id if self.member else self.key

    @property
    def passed_on(self) -> Json:
        """The output with its latest edit, as later steps get it."""
        return self.edits[-1][1] if self.edits else self.output

    @property
    def is_call(self) -> bool:
        return self.kind in ("tool", "plugin")

    @property
    def is_for_each(self) -> bool:
        return self.member is not None and self.member.spec.for_each is not None

    @property
    def depth(self) -> int:
        """The nesting depth of a sub-agent, and 0 for any other step."""
        return self.agent.depth if self.agent else 0

    @property
    def held_by(self) -> BudgetAccount | None:
        """The budget that the step's next call waits for."""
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
    """The thread's conversation. Whoever needs prompts sets it before the first step is folded; views do not."""
    relatives: Relatives = NO_RELATIVES
    """What the lineage's other runs have done. The host sets it before each input, and folding never reads it."""

    start: e.RunStarted = field(init=False)
    started_by: str = ""
    requesters: dict[str, None] = field(default_factory=dict)
    """Who started or retried this run and its ancestors, and the keys that acted for them."""
    created_at: Instant = field(init=False)
    end: e.RunEnded | None = None
    ended_at: Instant | None = None
    pins: list[e.RunPinned] = field(default_factory=list)
    """The definitions and tools that a Python workflow has added to `start`."""
    paused_for: Failure | None = None
    restored: bool = False
    repeats_others: bool = False
    """True for a fork that is meant to make the writes of other runs again."""
    model: str | None = None
    """The model that a fork has given all its agents."""
    idle: list[tuple[Instant, Instant]] = field(default_factory=list)
    """The intervals between a fork point and the fork's start, which count towards no step's duration."""

    progress: RunProgress = field(default_factory=RunProgress)
    steps: dict[str, Step] = field(default_factory=dict)
    effects: dict[EffectId, OpenEffect] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)
    reviews: ReviewTable = field(default_factory=ReviewTable)
    queued_reviews: dict[str, e.ReviewQueued] = field(default_factory=dict)
    never_asked: set[str] = field(default_factory=set)
    """The ids of the reviews that are queued, or were withdrawn while queued."""
    awaited: dict[int, SignalAwaited] = field(default_factory=dict)
    """The signals that steps wait for, by the `seq` of each wait."""
    handoffs: dict[str, Handoff] = field(default_factory=dict)
    """The handoffs, by the path of the step that receives each."""
    retries: list[RetryView] = field(default_factory=list)
    messages: dict[str, MessageView] = field(default_factory=dict)
    undelivered: dict[str, MessageView] = field(default_factory=dict)
    ticking: dict[int, BudgetAccount] = field(default_factory=dict)
    """The accounts whose clocks run."""
    has_context: bool = False
    """True once memory or a plugin has given something that a handoff's packet may cite."""
    rosters: dict[tuple[int, str | None], tuple[Team | Member, Roster]] = field(default_factory=dict, compare=False)
    """A cache of teams' members, by the `id()` of the team's settings and its `on_error`."""
    largest: int = field(default=0, compare=False)
    """The size in bytes of the largest payload that `pack` has seen."""
    pieces: dict[bytes, bytes] = field(default_factory=dict, compare=False, repr=False)
    """The interned pieces of the run's `Packed` values."""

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
        """Whether the run is being stopped for good. A timeout that may be retried does not count."""
        return bool(self.steps) and self.root.interrupt is not None and not self.root.interrupt.retryable

    @property
    def barred(self) -> tuple[str, ...]:
        """The people of the lineage whom `exclude_requester` bars, besides the run's own starter."""
        own = (self.started_by, self.start.via)
        return tuple(name for name in dict.fromkeys((*self.requesters, *self.relatives.requesters)) if name not in own)

    @property
    def wake_at(self) -> Instant | None:
        """When the next timer or budget clock is due. Budget clocks stop whenever the run could leave memory."""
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
        """Return how long a step had run by `until`, without the run's idle time."""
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
        """Yield a step and then its ancestors, innermost first."""
        while step:
            yield step
            step = self.steps.get(step.parent)

    def teams_around(self, step: Step) -> Iterator[tuple[Step, TeamState, MemberRun]]:
        """Yield each team around a step, innermost first, with the member that contains the step."""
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
