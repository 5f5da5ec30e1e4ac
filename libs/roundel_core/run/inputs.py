"""All that can happen to a run from outside. Any of these may come twice, or late."""

from dataclasses import dataclass
from typing import TypeAlias

from roundel_contracts.base import Failure
from roundel_contracts.events import run as e
from roundel_contracts.reviews import Verdict
from roundel_contracts.tool_calls import Answer


@dataclass(slots=True)
class Start:
    start: e.RunStarted
    by: str


@dataclass(slots=True)
class ModelAnswered:
    outcome: e.ModelCompleted | e.ModelFailed


@dataclass(slots=True)
class ToolAnswered:
    request_seq: int
    answer: Answer


@dataclass(slots=True)
class Decided:
    verdict: Verdict


@dataclass(slots=True)
class Cancel:
    by: str


@dataclass(slots=True)
class Halt:
    """The runtime cannot go on with this run. It stops as if cancelled, and ends as failed."""

    cause: Failure


@dataclass(slots=True)
class Restored:
    """Postgres was restored to a moment at which this run was open."""


@dataclass(slots=True)
class Wake:
    """Time has passed."""


Input: TypeAlias = Start | ModelAnswered | ToolAnswered | Decided | Cancel | Halt | Restored | Wake
