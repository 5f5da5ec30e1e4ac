"""What a strategy is written against: plain functions over keyed steps.

Asking for a step that has no result yet suspends the function. Once all that it asked for has ended, it is
called again from the top, and finished steps answer from the log. Keys identify steps, not the order of calls.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from roundel_contracts.base import Failure, Json


@dataclass(frozen=True, slots=True)
class Result:
    output: Json = None
    error: Failure | None = None
    step: str = ""
    skipped: bool = False
    """A person had the team go on without it. That is no failure, and gives no output."""

    @property
    def success(self) -> bool:
        return self.error is None


@dataclass(frozen=True, slots=True)
class Task:
    input: Json
    earlier: tuple[str, ...] = ()
    """The steps whose outputs go with the input."""

    def given(self, *results: Result) -> "Task":
        return Task(self.input, (*self.earlier, *(result.step for result in results)))


@dataclass(frozen=True, slots=True)
class Seat:
    """A member, as its strategy sees it."""

    index: int
    id: str
    optional: bool
    """The team goes on if this member fails."""


@dataclass(frozen=True, slots=True)
class Assignment:
    key: str
    seat: Seat
    task: Task
    reason: str


class Suspended(BaseException):
    """Not an `Exception`, so that a strategy's own `except Exception` lets it through."""

    def __init__(self, assignments: Sequence[Assignment]) -> None:
        self.assignments = assignments


class KeyReused(Exception):
    def __init__(self, key: str) -> None:
        super().__init__(f"The key {key!r} was used for two different steps. Give each step a key of its own.")


class Team:
    def __init__(self, members: Sequence[Seat], result_of: Callable[[Assignment], Result | None]) -> None:
        self.members = members
        self._result_of = result_of

    def run(self, member: Seat, task: Task, *, key: str | None = None, reason: str) -> Result:
        """The member's result for the task. To run one member twice, give each time its own `key`."""
        return self._results([Assignment(key or member.id, member, task, reason)])[0]

    def run_all(self, members: Sequence[Seat], task: Task, *, reason: str) -> list[Result]:
        """The results of all the members, run at once."""
        return self._results([Assignment(member.id, member, task, reason) for member in members])

    def _results(self, assignments: list[Assignment]) -> list[Result]:
        by_key: dict[str, Assignment] = {}
        for each in assignments:
            if by_key.setdefault(each.key, each) != each:
                raise KeyReused(each.key)
        results = {key: self._result_of(each) for key, each in by_key.items()}
        if missing := [by_key[key] for key, result in results.items() if result is None]:
            raise Suspended(missing)
        return [result for each in assignments if (result := results[each.key])]


Strategy: TypeAlias = Callable[[Team, Task], Result]

STRATEGIES: dict[str, dict[int, Strategy]] = {}
"""By name and version. A run pins the version, so one that has been released is never changed or removed."""


def strategy(function: Strategy) -> Strategy:
    """Register a function, under its name, as the next version of that strategy."""
    versions = STRATEGIES.setdefault(function.__name__, {})
    versions[len(versions) + 1] = function
    return function
