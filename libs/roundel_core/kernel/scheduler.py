"""The scheduler: drives a built-in strategy, and wakes each of its branches when the step that it waits for ends.

It holds nothing that the log does not. Built anew, it runs the strategy from the top, and finished steps answer in
the order in which they ended, so the strategy comes to where it was.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Any

from roundel_core.strategies.tasks import Assignment, Result
from roundel_core.strategies.team import Branch, StopTeam, TeamLog, crashed


@dataclass(slots=True)
class _Join:
    """A branch that waits for those that it has gathered."""

    waiter: "_Branch"
    results: list[Any]
    left: int


@dataclass(slots=True)
class _Branch:
    coroutine: Branch[Any]
    join: _Join | None = None
    place: int = 0


@dataclass(slots=True)
class Scheduler:
    name: str
    log: TeamLog
    result: Result | None = None
    """The strategy's result, once it has returned."""
    refusal: Result | None = None
    """The first refusal, which stops the team whatever its strategy does with it."""
    asked: dict[str, Assignment] = field(default_factory=dict)
    answered: set[str] = field(default_factory=set)
    """The keys of the steps whose results the strategy has had."""
    to_start: list[Assignment] = field(default_factory=list)
    _endings_seen: int = 0
    _runnable: deque[tuple[_Branch, Any]] = field(default_factory=deque)
    _waiting: dict[str, _Branch] = field(default_factory=dict)
    _due: list[tuple[int, str]] = field(default_factory=list)

    def begin(self, strategy: Branch[Result], endings: Sequence[str]) -> None:
        self._runnable.append((_Branch(strategy), None))
        self._endings_seen = len(endings)

    def advance(
        self, endings: Sequence[str], ended_at: Callable[[str], int | None], result_of: Callable[[str], Result]
    ) -> None:
        """Run until every branch waits for a step that has not ended. It costs only what has ended since last time."""
        for key in endings[self._endings_seen :]:
            if key in self._waiting and (when := ended_at(key)):
                heappush(self._due, (when, key))
        self._endings_seen = len(endings)
        while self.result is None and (self._runnable or self._due):
            if self._runnable:
                self._resume(*self._runnable.popleft(), ended_at)
                continue
            _, key = heappop(self._due)
            result = result_of(key)
            if result.refused and self.asked[key].member.stops(result):
                self.refusal = self.refusal or result
            self.answered.add(key)
            self._runnable.append((self._waiting.pop(key), result))
        for branch, _ in self._runnable:
            branch.coroutine.close()

    def _resume(self, branch: _Branch, value: Any, ended_at: Callable[[str], int | None]) -> None:
        try:
            request = branch.coroutine.send(value)
        except StopIteration as end:
            self._finish(branch, end.value)
        except StopTeam as stop:
            self.result = stop.result
        except Exception as error:
            self.result = crashed(self.name, error)
        else:
            if isinstance(request, Assignment):
                self._wait_for(request, branch, ended_at(request.key))
            else:
                self._gather(request, branch)

    def _wait_for(self, assignment: Assignment, branch: _Branch, ended: int | None) -> None:
        key = assignment.key
        if key in self.asked:
            self.result = crashed(self.name, ValueError(f"Two of its steps would be called {key!r}. Rename a member."))
            return
        self.asked[key], self._waiting[key] = assignment, branch
        if ended:
            heappush(self._due, (ended, key))
        else:
            self.to_start.append(assignment)

    def _gather(self, coroutines: list[Branch[Any]], waiter: _Branch) -> None:
        join = _Join(waiter, [None] * len(coroutines), len(coroutines))
        self._runnable += [(_Branch(each, join, nth), None) for nth, each in enumerate(coroutines)] or [(waiter, [])]

    def _finish(self, branch: _Branch, value: Any) -> None:
        if (join := branch.join) is None:
            self.result = value
            return
        join.results[branch.place], join.left = value, join.left - 1
        if not join.left:
            self._runnable.append((join.waiter, join.results))
