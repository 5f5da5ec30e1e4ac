"""What a decision is given: one input from outside, which may come twice or late, and a `DecisionContext`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from roundel_contracts.activations import WorkflowDecision
from roundel_contracts.base import Failure
from roundel_contracts.events import run as e
from roundel_contracts.events.forks import RunForked
from roundel_contracts.events.memory import MemoryCompleted, MemoryFailed
from roundel_contracts.events.waits import SignalReceived
from roundel_contracts.reviews import Verdict
from roundel_contracts.tool_calls import Answer
from roundel_contracts.views import NewMessage
from roundel_core.agent.conversation import History
from roundel_core.agent.reminders import RULES, Rule
from roundel_core.agent.routing import Model
from roundel_core.agent.summaries import COMPRESSORS, Compressor
from roundel_core.kernel.run import EffectId
from roundel_core.limits import MAX_EVENTS, MAX_FAN_OUT, MAX_NESTING
from roundel_core.strategies.team import StrategyDecision


@dataclass(slots=True)
class WorkflowAnswer:
    """A Python workflow's answer, with the definitions and tools that it names for the first time."""

    decision: WorkflowDecision
    pins: e.RunPinned | None = None


EffectAnswer: TypeAlias = (
    e.ModelCompleted
    | e.ModelFailed
    | Answer
    | MemoryCompleted
    | MemoryFailed
    | StrategyDecision
    | WorkflowAnswer
    | Verdict
    | SignalReceived
)


@dataclass(slots=True)
class Start:
    start: e.RunStarted
    by: str
    history: History | None = History()  # noqa: RUF009 - immutable
    """The thread's conversation, or None if the run must wait for its turn in the thread."""


@dataclass(slots=True)
class Fork:
    start: e.RunStarted
    forked: RunForked
    by: str
    started_by: str
    """Whom the new run acts for: the person who forks, or for a retry the one who started the original."""
    then: tuple[e.RunRestored | e.MessageReceived, ...] = ()


@dataclass(slots=True)
class Begin:
    """The earlier runs of the thread have ended, and this run's `history` is set."""


@dataclass(slots=True)
class Admit:
    """The run has got a slot of its `concurrency_limit`."""


@dataclass(slots=True)
class Answered:
    """An open effect has its answer: a model's, a tool's, memory's, a strategy's, a review's or a signal."""

    id: EffectId
    answer: EffectAnswer


@dataclass(slots=True)
class Cancel:
    by: str


@dataclass(slots=True)
class Pause:
    by: str
    paused: bool = True
    code: str | None = None
    """The new version of a workflow's code, if a change to that code resumes the run."""


@dataclass(slots=True)
class Steer:
    id: str
    message: NewMessage
    by: str


@dataclass(slots=True)
class Withdraw:
    id: str
    by: str


@dataclass(slots=True)
class Halt:
    """The runtime cannot go on with this run. It stops as if cancelled, and ends as failed."""

    cause: Failure


@dataclass(slots=True)
class NoteRestore:
    """Postgres was restored to a moment at which this run was open."""


@dataclass(slots=True)
class Wake:
    """Time has passed, or a signal may have come."""


Input: TypeAlias = (
    Start | Fork | Begin | Admit | Answered | Cancel | Pause | Steer | Withdraw | Halt | NoteRestore | Wake
)


def _raise(what: str, error: Exception) -> None:
    raise error


@dataclass(frozen=True, slots=True)
class DecisionContext:
    models: Mapping[str, Model]
    max_events: int = MAX_EVENTS
    max_nesting: int = MAX_NESTING
    reminders: Mapping[str, Rule] = field(default_factory=lambda: RULES)
    compressors: Mapping[str, Compressor] = field(default_factory=lambda: COMPRESSORS)
    on_error: Callable[[str, Exception], None] = _raise
    """Reports a reminder rule or a compressor that raised, and was skipped."""
    max_fan_out: int = MAX_FAN_OUT
