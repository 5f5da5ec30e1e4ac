"""`@strategy`, and what a user's strategy is written against: a plain function over keyed steps.

Asking for a step that has no result yet suspends the function. Once all that it asked for has ended, it is
called again from the top, and finished steps answer from the log. Keys identify steps, not the order of calls.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, NamedTuple, NoReturn, TypeAlias, overload

from pydantic import TypeAdapter

from roundel_contracts.base import Json
from roundel_contracts.definitions import Condition, Definition, Member, Node
from roundel_contracts.definitions import Team as TeamDefinition
from roundel_contracts.views import StrategyView
from roundel_core.expressions.conditions import holds
from roundel_core.strategies.tasks import Assignment, MemberRef, Result, Task
from roundel_core.strategies.team import (
    BaseTeam,
    StopTeam,
    StrategyContext,
    StrategyDecision,
    changed,
    crashed,
    describe,
)
from roundel_values.digits import decode, encode

_KEY = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,199}")


class FinishedStep(NamedTuple):
    """A step that has ended, and what it was asked."""

    member: int | None
    input: Json
    result: Result
    own_input: bool
    """True if the step's input is not the task's, because the member sets its own or a person changed it."""
    earlier: tuple[str, ...] | None
    """The earlier outputs that the step saw, or None if it was not given the task's."""


@dataclass(frozen=True)
class Activation:
    """The input to one call of a user's strategy. It crosses the bus as JSON, in which numbers keep their digits."""

    context: StrategyContext
    facts: Mapping[str, Json]
    """The values that conditions can read, as they were when the team began."""
    finished: Mapping[str, FinishedStep]
    redoing: bool
    """True if some step has been, or is to be, run again."""


class Suspended(BaseException):
    """Suspends a strategy. It is no `Exception`, so that the strategy's own `except Exception` lets it through."""


class KeyReused(Exception):
    def __init__(self, key: str) -> None:
        super().__init__(f"The key {key!r} was used for two different steps. Give each step a key of its own.")


def unchanged(value: Json) -> Json:
    return value


class Team(BaseTeam):
    """A team as your strategy sees it: its `members`, its `options`, and ways to run them."""

    def __init__(self, activation: Activation, as_logged: Callable[[Json], Json] = unchanged) -> None:
        super().__init__(activation.context)
        self._activation = activation
        self._as_logged = as_logged
        self._asked: dict[str, Assignment] = {}
        self._suspended_at: StrategyDecision | None = None

    def run(
        self, member: MemberRef, task: Task, *, key: str | None = None, reason: str = "its strategy chose it"
    ) -> Result:
        """Run a member and return its result. To run one member twice, give each call its own `key`."""
        return self.run_each([Assignment(member, task, key or member.id, reason)])[0]

    def run_all(
        self, members: Sequence[MemberRef], task: Task, *, key: str = "", reason: str = "all work at once"
    ) -> list[Result]:
        """Run the members concurrently and return their results. `key` is a prefix for each step's key."""
        return self.run_each(Assignment(each, task, f"{key}-{each.id}" if key else each.id, reason) for each in members)

    def run_each(self, assignments: Iterable[Assignment]) -> list[Result]:
        """Run the assignments concurrently and return their results."""
        if self._suspended_at:  # This call comes from a `finally` or an `except`, and nothing has failed.
            raise Suspended
        wanted, finished = list(islice(assignments, self.context.max_fan_out + 1)), self._activation.finished
        self._require_room(len(wanted))
        for each in wanted:
            self._admit(each)
        if missing := {each.key: each for each in wanted if each.key not in finished}:
            self._suspend(StrategyDecision(list(missing.values())))
        return [finished[each.key].result for each in wanted]

    def facts(self, steps: Mapping[str, Result] | None = None, previous: Result | None = None) -> dict[str, Json]:
        """Return the values that conditions can read: the team's own, with these results added."""
        facts = self._activation.facts
        known = {**facts["steps"], **{id: result.facts() for id, result in (steps or {}).items()}}
        return {**facts, "steps": known, **({"output": previous.output} if previous else {})}

    def holds(self, condition: Condition, facts: Json = None, *, key: str = "judge") -> bool:
        """Whether a condition holds. A sentence is judged by a model, as a step; if that fails, so does the team."""
        if isinstance(condition, dict):
            return holds(condition, facts or self.facts())
        judging = self._judging(self._as_logged(condition), facts or self.facts(), key)
        try:
            return self._verdict(self.run_each([judging])[0])
        except StopTeam as stop:
            self._suspend(StrategyDecision(result=stop.result))

    def _suspend(self, decision: StrategyDecision) -> NoReturn:
        self._suspended_at = decision
        raise Suspended

    def _admit(self, assignment: Assignment) -> None:
        key, task = assignment.key, assignment.task
        if not _KEY.fullmatch(key) or self._as_logged(key) != key:
            raise ValueError(f"{self._as_logged(key)[:80]!r} cannot be a step's key. Use letters, digits, '_' and '-'.")
        done = self._activation.finished.get(key)
        if self._asked.setdefault(key, assignment) != assignment:
            raise KeyReused(key)
        if done and (done.member != assignment.member.index or done.earlier not in (None, task.earlier)):
            raise KeyReused(key)
        if done and not done.own_input and done.input != task.input and done.input != self._as_logged(task.input):
            raise KeyReused(key)


StrategyFunction: TypeAlias = Callable[[Team, Task], Result]


class Strategy(NamedTuple):
    function: StrategyFunction
    about: StrategyView


@overload
def strategy(function: StrategyFunction, /) -> Strategy: ...
@overload
def strategy(
    *, version: int = 1, least: int = 1, most: int | None = None
) -> Callable[[StrategyFunction], Strategy]: ...
def strategy(function: Any = None, /, *, version: int = 1, least: int = 1, most: int | None = None) -> Any:
    """Mark a function of a team and a task as a strategy that takes from `least` to `most` members.

    Raise `version` when it would ask for other steps than before. Runs that began on another version then fail.
    """

    def mark(function: StrategyFunction) -> Strategy:
        shape = {"least": least, "most": most, "takes": ("options", "roles", "rounds", "confidence")}
        return Strategy(function, describe(function, function.__name__, version=version, built_in=False, **shape))

    return mark(function) if function else mark


def evaluate(
    function: StrategyFunction, activation: Activation, as_logged: Callable[[Json], Json] = unchanged
) -> StrategyDecision:
    """Call a user's strategy once. Nothing that it does after it was first suspended counts.

    `as_logged` gives a value as the log would hold it: as JSON, and with no secret.
    """
    team, result = Team(activation, as_logged), None
    try:
        result = function(team, activation.context.task)
        if not isinstance(result, Result):
            raise TypeError(f"it returned {type(result).__name__}, and not a Result")
    except Suspended:
        pass
    except Exception as error:
        if not team._suspended_at:
            said = as_logged(str(error) or type(error).__name__)  # Before it is shortened, which could halve a secret.
            return StrategyDecision(result=crashed(function.__name__, Exception(said)))
    if not activation.redoing and (forgotten := activation.finished.keys() - team._asked.keys()):
        return StrategyDecision(result=changed(function.__name__, min(forgotten)))
    return team._suspended_at or StrategyDecision(result=result)


def activation_to_json(activation: Activation) -> Json:
    return decode(encode(activation))


def activation_from_json(value: Json) -> Activation:
    """Decode an activation. Settings and definitions get their exact classes, which the annotations do not give."""
    context = value["context"]
    exact = {
        "settings": _adapter(Member | Node | TeamDefinition).validate_python(context["settings"]),
        "definitions": _adapter(dict[str, Definition]).validate_python(context["definitions"]),
    }
    activation: Activation = _adapter(Activation).validate_python(value | {"context": context | exact})
    return activation


def decision_to_json(decision: StrategyDecision) -> Json:
    return decode(encode({"assignments": decision.assignments, "result": decision.result}))


def decision_from_json(value: Json) -> StrategyDecision:
    assignments = _adapter(list[Assignment]).validate_python(value["assignments"])
    return StrategyDecision(assignments, _adapter(Result | None).validate_python(value["result"]))


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
