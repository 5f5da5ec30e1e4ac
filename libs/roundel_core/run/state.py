"""A run as its events have left it. Only `evolve` changes any of this."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from roundel_contracts.base import Failure, Instant, Json
from roundel_contracts.conversation import Effect, Message, ToolMessage, ToolSpec
from roundel_contracts.definitions import Agent, Member, StepKind, StepOptions, Team
from roundel_contracts.events import run as e
from roundel_contracts.reviews import Approval, Review
from roundel_contracts.views import ENDED, HandoffStatus, RetryView, StepStatus
from roundel_core.run.progress import Progress

CANCELLED = "cancelled"
"""The code of the failure that stops a step without making it a failed one."""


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
    status: Literal["ready", "requested", "asking", "done"] = "ready"
    request_seq: int | None = None
    check_only: bool = False
    approval: Approval | None = None
    review: str | None = None
    """The review that it waits for, or whose verdict it has yet to act on."""
    modified: bool = False
    doubtful: bool = False
    outcome: e.ToolCompleted | e.ToolFailed | None = None
    reply: ToolMessage | None = None


@dataclass(slots=True)
class Handoff:
    created: e.HandoffCreated
    history: list[tuple[HandoffStatus, Instant]]

    @property
    def status(self) -> HandoffStatus:
        return self.history[-1][0]


@dataclass(slots=True)
class Step:
    path: str
    key: str
    above: str
    """The path of its team, if it has one. Not the team itself: a run without cycles is freed at once."""
    kind: StepKind
    name: str
    index: int | None
    options: StepOptions
    agent: Agent | None
    team: Team | Member | None
    """The team that it runs: named, or written in place."""
    input: Json
    given: tuple[str, ...]
    started_at: Instant

    status: StepStatus = "running"
    attempt: int = 1
    retries_used: int = 0
    interrupt: Failure | None = None
    redo: bool = False
    """It ended in an earlier attempt of its team, and the new attempt gives it another go."""
    output: Json = None
    error: Failure | None = None
    ended_at: Instant | None = None

    effects: int = 0
    reviews: int = 0
    calls: list[Call] = field(default_factory=list)
    """A tool step's call, or those of an agent's current turn."""
    review: str | None = None
    """A review step's review."""

    children: dict[str, "Step"] = field(default_factory=dict)
    open_children: int = 0

    tools: tuple[ToolSpec, ...] = ()
    messages: list[Message] = field(default_factory=list)
    iterations: int = 0
    model_request: int | None = None
    model_error: Failure | None = None

    @property
    def ended(self) -> bool:
        return self.status in ENDED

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
    progress: Progress = field(default_factory=Progress)
    steps: dict[str, Step] = field(default_factory=dict)
    requests: dict[int, tuple[Step, Call | None]] = field(default_factory=dict)
    """Who waits for each open request. A model's request has no `Call`."""
    doubts: dict[int, tuple[Step, Call]] = field(default_factory=dict)
    """The requests whose outcome is unknown and under review. A late answer can still settle them."""
    reviews: dict[str, Review] = field(default_factory=dict)
    handoffs: dict[str, Handoff] = field(default_factory=dict)
    """By target."""
    retries: list[RetryView] = field(default_factory=list)

    @property
    def root(self) -> Step:
        return self.steps[self.start.target]

    @property
    def ended(self) -> bool:
        return self.progress.ended is not None

    def team_of(self, step: Step) -> Step | None:
        return self.steps.get(step.above)

    def is_optional(self, member: Member, team: Step) -> bool:
        """Whether its team goes on if it fails. A review is there to stop things, so it inherits no such leave."""
        own = member.on_error or ((definition := self.definition_of(member)) and definition.on_error)
        return (own or (member.kind != "review" and team.options.on_error)) == "continue"

    def definition_of(self, member: Member) -> Agent | Team | None:
        name = member.agent or member.team
        return self.start.definitions[name] if name else None


def options_of(member: Member | None, definition: Agent | Team | None) -> StepOptions:
    """What a member says wins over what its definition says."""
    sources = [source for source in (definition, member) if source]
    said = {key: value for source in sources for key in _OPTIONS if (value := getattr(source, key)) is not None}
    return StepOptions(**said)


_OPTIONS = tuple(StepOptions.model_fields)
