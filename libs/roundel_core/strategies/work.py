"""What strategies deal in: members, tasks and results."""

from dataclasses import dataclass, replace
from typing import Any

from roundel_contracts.base import Failure, Json
from roundel_contracts.definitions import Member
from roundel_contracts.handoffs import Brief
from roundel_core.agent.answers import confidence_of, json_in


@dataclass(frozen=True, slots=True)
class Result:
    output: Json = None
    error: Failure | None = None
    step: str = ""
    skipped: bool = False
    """A person had the team go on without it. That is no failure, and gives no output."""
    attempt: int = 1
    duration: float = 0
    cached_tokens: int = 0
    refused: bool = False
    """It failed, and somewhere in it a review was rejected or never answered, or a write was held back."""
    wrote: bool = False
    """Somewhere in it, a `write` or `idempotent` tool was called. Starting afresh would repeat that under a new key."""
    in_doubt: bool = False
    """Somewhere in it, a call failed as `unknown_outcome`."""

    @classmethod
    def failure(cls, code: str, message: str, output: Json = None) -> "Result":
        return cls(output, Failure(code=code, message=message))

    @property
    def success(self) -> bool:
        return self.error is None

    @property
    def stands(self) -> bool:
        """It succeeded, and nobody had it skipped."""
        return self.success and not self.skipped

    @property
    def hands_on(self) -> bool:
        return self.success and isinstance(value := json_in(self.output), dict) and "tasks" in value

    @property
    def confidence(self) -> float | None:
        """What its output states. None is ever made up."""
        return confidence_of(self.output)

    def passes(self, confidence: float) -> bool:
        """It succeeded, gates and all, and says that it is at least so sure."""
        stated = self.confidence
        return self.success and stated is not None and stated >= confidence

    def facts(self) -> dict[str, Json]:
        return {"output": self.output, "success": self.stands, "confidence": self.confidence}


@dataclass(frozen=True, slots=True)
class Task:
    input: Json
    earlier: tuple[str, ...] = ()
    """The steps whose outputs go with the input."""
    brief: Brief | None = None
    notes: str = ""
    retry: int = 0
    """These two are for the handoff's packet: what a reviewer said, and how often the work was done before."""

    def given(self, *results: Result) -> "Task":
        return replace(self, earlier=(*self.earlier, *(result.step for result in results if result.step)))

    def told(self, note: str) -> "Task":
        """With instructions, which an agent reads after the input and the earlier outputs."""
        return self.briefed(note="\n\n".join(filter(None, [self.brief.note if self.brief else "", note])))

    def briefed(self, **keys: Any) -> "Task":
        return replace(self, brief=(self.brief or Brief()).model_copy(update=keys))

    def ungated(self) -> "Task":
        return self.briefed(ungated=True)


@dataclass(frozen=True, slots=True)
class Seat:
    """A member, as its strategy sees it."""

    index: int | None
    """None for one that the strategy has made up."""
    id: str
    member: Member
    role: str = "members"
    optional: bool = False
    """The team goes on if this member fails."""
    description: str = ""

    def stops(self, result: Result) -> bool:
        """Whether its team must end with this. Only a member's own leave, and not its team's, passes over a review."""
        past_a_review = result.refused and not self.member.may_be_refused
        return not result.success and (not self.optional or past_a_review)


@dataclass(frozen=True, slots=True)
class Assignment:
    seat: Seat
    task: Task
    key: str
    reason: str
