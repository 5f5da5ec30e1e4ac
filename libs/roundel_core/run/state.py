"""A run as its events have left it. Only `evolve` changes any of this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from roundel_contracts.base import Failure, Instant, Json
from roundel_contracts.breakpoints import Stops
from roundel_contracts.conversation import Effect, Stage, ToolMessage
from roundel_contracts.definitions import Agent, Member, StepKind, StepOptions, Team
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.events.forks import Precedent
from roundel_contracts.events.outside import MemoryRequested
from roundel_contracts.gates import Gate
from roundel_contracts.handoffs import Brief
from roundel_contracts.recalling import Passage, Recall
from roundel_contracts.reviews import Approval, Review
from roundel_contracts.views import ENDED, HandoffStatus, MessageView, RetryView, StepStatus
from roundel_core.agent.conversation import History
from roundel_core.agent.mind import Mind
from roundel_core.run.accounts import Account
from roundel_core.run.progress import Progress
from roundel_core.strategies.keyed import JUDGE, Move
from roundel_core.strategies.work import Seat

CANCELLED = "cancelled"
"""The code of the failure that stops a step without making it a failed one."""

NO_BRIEF = Brief()

_ENDED = ENDED | {"skipped"}

Next: TypeAlias = list[Payload | Event]
"""What a step does next. A bare payload is an event of that step."""


@dataclass(slots=True)
class Call:
    """One tool call, from when it is wanted until it has its one outcome."""

    effect: str
    key: str
    """The idempotency key: its effect, or that of the first attempt of its step."""
    tool: str
    id: str
    """What the model calls it."""
    arguments: Json
    kind: Effect | None
    """None if the step has no such tool."""
    in_run: bool
    status: Literal["ready", "requested", "asking", "admitted", "done"] = "ready"
    request_seq: int | None = None
    check_only: bool = False
    approval: Approval | None = None
    review: str | None = None
    """The review that it waits for, or whose verdict it has yet to act on."""
    modified: bool = False
    doubtful: bool = False
    stages: tuple[Stage, ...] = ()
    """Those that admitted it."""
    child: str | None = None
    """The sub-agent that it started."""
    outcome: e.ToolCompleted | e.ToolFailed | None = None
    reply: ToolMessage | None = None
    precedent: Precedent | None = None
    """In a fork: the same call, as the parent made it."""

    @property
    def writes(self) -> bool:
        return self.kind in ("write", "idempotent")


@dataclass(slots=True)
class Handoff:
    created: e.HandoffCreated
    history: list[tuple[HandoffStatus, Instant]]

    @property
    def status(self) -> HandoffStatus:
        return self.history[-1][0]


@dataclass(slots=True)
class Recalling:
    """A step's look-ups in memory."""

    recall: Recall
    query: str | None
    """What is due to be looked up."""
    rewrites: tuple[str, ...] | None = None
    """None until the model has been asked for them."""
    request: MemoryRequested | None = None
    request_seq: int | None = None
    failure: Failure | None = None
    passages: tuple[Passage, ...] = ()


@dataclass(slots=True)
class Step:
    path: str
    key: str
    above: str
    """The path of its team, or its parent agent's. Not that step itself: a run without cycles is freed at once."""
    kind: StepKind
    name: str
    index: int | None
    options: StepOptions
    member: Member | None
    team: Team | Member | None
    """The team that it runs: named, or written in place."""
    input: Json
    given: tuple[str, ...]
    started_at: Instant
    id: str
    """Its member's, by which references know it."""
    brief: Brief
    run: str
    """The one in which it began: in a fork, perhaps the parent. What its strategy records is named after that."""
    seats: Sequence[Seat] = ()
    fan: Member | None = None
    """With `for_each`, what runs for each item."""
    gates: tuple[Gate, ...] = ()
    """On its own output."""
    member_gates: tuple[Gate, ...] = ()
    depth: int = 0
    """How many agents are above it, as a sub-agent."""
    mind: Mind | None = None
    recalling: Recalling | None = None
    accounts: tuple[Account, ...] = ()
    """Of every budget that it spends from, outermost first."""
    held: Account | None = None
    breakpoints: tuple[tuple[str, Stops], ...] = ()
    """Each with the path of the step that it was set on."""
    wave: int = 0
    """Members that their team started together share it."""

    status: StepStatus = "running"
    attempt: int = 1
    retries_used: int = 0
    interrupt: Failure | None = None
    redo: bool = False
    """It ended in an earlier attempt of its team, and the new attempt gives it another go."""
    output: Json = None
    error: Failure | None = None
    skipped: str | None = None
    ended_at: Instant | None = None
    stop: str | None = None
    """The review of the breakpoint that it stands at."""
    cleared: bool = False
    """A person has let it begin."""
    edited: bool = False
    """They changed its input."""
    sent_back: Review | None = None
    """The verdict that its next attempt answers."""

    effects: int = 0
    reviews: int = 0
    calls: list[Call] = field(default_factory=list)
    """A tool step's call, or those of an agent's current turn."""
    review: str | None = None
    """A review step's review."""

    children: dict[str, "Step"] = field(default_factory=dict)
    open_children: int = 0
    waves: int = 0
    failures: int = 0
    due_again: dict[str, None] = field(default_factory=dict)
    balked: bool = False
    """These three are of a fan's items. The last says that one was refused, or missed a gate."""
    recorded: set[str] = field(default_factory=set)
    """What its strategy has put in the log."""
    asking: int | None = None
    """The open request to a strategy of the operator's."""
    move: Move | None = None
    """Its answer. No event holds this: it is made at once, or else asked for again."""
    corrected: Review | None = None
    """The `review:` member's verdict that replaced its output, for all that come after."""
    refused: bool = False
    wrote: bool = False
    in_doubt: bool = False
    """As a `Result` has them."""
    failed_at: str | None = None
    """The step in which its last failure arose."""
    gated_at: int = 0
    superseded: bool = False
    """Its team has had its work done again, by another step."""

    @property
    def passed_on(self) -> Json:
        return self.corrected.value if self.corrected else self.output

    @property
    def is_a_call(self) -> bool:
        return self.kind in ("tool", "plugin")

    @property
    def strategy(self) -> str | None:
        return self.team.strategy if self.team else None

    @property
    def ended(self) -> bool:
        return self.status in _ENDED

    def open_steps(self) -> Iterator["Step"]:
        """This step and those inside it that have not ended, innermost first."""
        if not self.ended:
            for child in self.children.values():
                yield from child.open_steps()
            yield self


@dataclass(slots=True)
class Run:
    id: str
    start: e.RunStarted = field(init=False)
    started_by: str = ""
    created_at: Instant = field(init=False)
    ended_at: Instant | None = None
    output: Json = None
    error: Failure | None = None
    restored: bool = False
    precedents: list[Precedent] = field(default_factory=list)
    """In a fork: those that no open call has."""
    history: History = History()  # noqa: RUF009 - immutable
    """Set before its first step is folded, wherever its prompts are needed. Its view does not depend on it."""
    progress: Progress = field(default_factory=Progress)
    steps: dict[str, Step] = field(default_factory=dict)
    evaluations: dict[int, Step] = field(default_factory=dict)
    """The teams that wait for a strategy of the operator's."""
    recalls: dict[int, Step] = field(default_factory=dict)
    """The steps that wait for the memory service."""
    recalled: bool = False
    called_plugins: bool = False
    """Without these two, no packet needs to look for their results."""
    requests: dict[int, tuple[Step, Call | None]] = field(default_factory=dict)
    """Who waits for each open request. A model's request has no `Call`."""
    doubts: dict[int, tuple[Step, Call]] = field(default_factory=dict)
    """The requests whose outcome is unknown and under review. A late answer can still settle them."""
    reviews: dict[str, Review] = field(default_factory=dict)
    unasked: dict[str, e.ReviewQueued] = field(default_factory=dict)
    """The reviews that wait for their turn."""
    never_asked: set[str] = field(default_factory=set)
    """Those, and any that were withdrawn before it came."""
    handoffs: dict[str, Handoff] = field(default_factory=dict)
    """By target."""
    retries: list[RetryView] = field(default_factory=list)
    messages: dict[str, MessageView] = field(default_factory=dict)
    pending: dict[str, MessageView] = field(default_factory=dict)
    """Those that are still to be delivered."""
    ticking: dict[int, Account] = field(default_factory=dict)
    """The accounts whose clocks run."""
    seatings: dict[tuple[int, str | None], tuple[e.RunStarted, Team | Member, list[Seat]]] = field(
        default_factory=dict, compare=False, repr=False
    )
    """By a team's identity and its `on_error`, so that a wide team that is run many times is seated once."""

    @property
    def root(self) -> Step:
        return self.steps[self.start.target]

    @property
    def ended(self) -> bool:
        return self.progress.ended is not None

    @property
    def halting(self) -> bool:
        """Whether it is on its way to its end. A timeout that may be retried is not that."""
        return bool(self.steps) and self.root.interrupt is not None and not self.root.interrupt.retryable

    @property
    def wake_at(self) -> Instant | None:
        """As its progress has it, and with the clocks of budgets, which stop whenever the run may be dropped."""
        if not self.ticking or self.ended:
            return self.progress.wake_at
        dues = [account.due for account in self.ticking.values() if not self.steps[account.step].interrupt]
        return min(filter(None, [self.progress.wake_at, *dues]), default=None)

    def open_steps(self) -> Iterator[Step]:
        return self.root.open_steps() if self.steps else iter(())

    def roster(self, agent: Agent) -> list[Agent]:
        """Those that an agent may give a task to."""
        pinned = [each for each in self.start.definitions.values() if isinstance(each, Agent) and each.kind == "agent"]
        return [each for each in pinned if each.name in agent.agents or not (agent.agents or each.name == JUDGE.name)]

    def team_of(self, step: Step) -> Step | None:
        return self.steps.get(step.above)

    def is_optional(self, member: Member, team: Step) -> bool:
        """Whether its team goes on if it fails. A review is there to stop things, so it inherits no such leave."""
        own = member.on_error or ((definition := self.definition_of(member)) and definition.on_error)
        return (own or (member.kind != "review" and team.options.on_error)) == "continue"

    def definition_of(self, member: Member) -> Agent | Team | None:
        return self.start.definitions[member.definition] if member.definition else None


def options_of(member: Member | None, definition: Agent | Team | None) -> StepOptions:
    """What a member says wins over what its definition says. With `for_each`, most of that is for each item."""
    if member and member.for_each is not None:
        return StepOptions(on_error=member.on_error, budget=member.budget)
    sources = [source for source in (definition, member) if source]
    said = {key: value for source in sources for key in _OPTIONS if (value := getattr(source, key)) is not None}
    return StepOptions(**said | {"gates": tuple(gate for source in sources for gate in source.gates)})


_OPTIONS = tuple(StepOptions.model_fields)
