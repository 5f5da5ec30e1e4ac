"""The values that strategies work with: members, tasks and results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from roundel_contracts.base import Failure, Json
from roundel_contracts.definitions import Member
from roundel_contracts.handoffs import StepDirectives
from roundel_core.agent.answers import confidence_of, json_in

NO_DIRECTIVES = StepDirectives()


@dataclass(frozen=True, slots=True)
class Result:
    """How a member's step ended, or how a strategy ends its team."""

    output: Json = None
    error: Failure | None = None
    step: str = ""
    skipped: str = ""
    """The reason why a person skipped the step, if one did. A skipped step has no error and no output."""
    attempt: int = 1
    duration: float = 0
    cached_tokens: int = 0
    refused: bool = False
    """True if the step failed, and somewhere in it a review was not approved or the write gate refused a call."""

    @classmethod
    def failure(cls, code: str, message: str, output: Json = None) -> "Result":
        return cls(output, Failure(code=code, message=message))

    @property
    def success(self) -> bool:
        return self.error is None

    @property
    def stands(self) -> bool:
        """Whether the step succeeded, and nobody had it skipped."""
        return self.success and not self.skipped

    @property
    def hands_on(self) -> bool:
        """Whether the output delegates work, as `{"tasks": …}`."""
        return self.success and isinstance(value := json_in(self.output), dict) and "tasks" in value

    @property
    def confidence(self) -> float | None:
        """The confidence that the output states, or None if it states none."""
        return confidence_of(self.output)

    def passes(self, confidence: float) -> bool:
        """Whether the step succeeded, passed its gates, and states at least this confidence."""
        stated = self.confidence
        return self.success and stated is not None and stated >= confidence

    def facts(self) -> dict[str, Json]:
        """The result as conditions and references see it."""
        return {"output": self.output, "success": self.stands, "confidence": self.confidence}


@dataclass(frozen=True, slots=True)
class Task:
    """What a member is asked to do. Its `input` is the member's `${input}`."""

    input: Json
    earlier: tuple[str, ...] = ()
    """The steps whose outputs go with the input."""
    directives: StepDirectives = NO_DIRECTIVES
    notes: str = ""
    """What a reviewer said of the last try, for the handoff's packet."""
    retry: int = 0
    """How often the work was done before, for the handoff's packet."""
    takes_over: tuple[str, ...] | None = None
    """The steps that had this task before. Empty means all of the team's steps, and None that it is no takeover."""

    def given(self, *results: Result) -> "Task":
        """Return this task with the outputs of earlier steps added."""
        return replace(self, earlier=(*self.earlier, *(result.step for result in results if result.step)))

    def told(self, note: str) -> "Task":
        """Return this task with instructions, which an agent reads after the input and the earlier outputs."""
        return self.directed(note="\n\n".join(filter(None, [self.directives.note, note])))

    def taking_over(self, *results: Result) -> "Task":
        """Return this task as a takeover from these steps, or from all. If one of them wrote, the member only reads."""
        return replace(self, takes_over=tuple(result.step for result in results))

    def directed(self, **directives: Any) -> "Task":
        return replace(self, directives=self.directives.model_copy(update=directives))

    def ungated(self) -> "Task":
        """Return this task for a step whose output the team's gates skip."""
        return self.directed(ungated=True)


@dataclass(frozen=True, slots=True)
class MemberRef:
    """A member of a team, as its strategy sees it."""

    index: int | None
    """The member's position in the definition, or None if the strategy created it."""
    id: str
    spec: Member
    role: str = "members"
    optional: bool = False
    """True if the team goes on when this member fails."""
    description: str = ""
    may_be_refused: bool = False
    """True if the team goes on even when a review in this member is not approved."""

    def stops(self, result: Result) -> bool:
        """Whether the team must end with this result. A team's default `on_error` does not cover a refusal."""
        return not result.success and (not self.optional or (result.refused and not self.may_be_refused))


@dataclass(frozen=True, slots=True)
class Assignment:
    """A task for a member. `key` names its step, and `reason` goes into its handoff."""

    member: MemberRef
    task: Task
    key: str
    reason: str


def first_failure(members: Sequence[MemberRef], results: Iterable[Result]) -> Result | None:
    """The first failure that the team may not go past; a refusal before any other."""
    stopping = [result for member, result in zip(members, results, strict=True) if member.stops(result)]
    return min(stopping, key=lambda result: not result.refused, default=None)


def no_answer(results: Iterable[Result]) -> Result:
    """The failure of a team in which no member's result stands."""
    return next((each for each in results if each.error), Result.failure("rejected", "Every member was skipped."))
