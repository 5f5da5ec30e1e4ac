"""`@strategy`, and the strategies that are built in."""

from collections.abc import Callable
from inspect import getdoc
from typing import Any, NamedTuple, overload

from roundel_contracts.views import StrategyView
from roundel_core.strategies.keyed import Function


class Strategy(NamedTuple):
    function: Function
    about: StrategyView


STRATEGIES: dict[str, dict[int, Strategy]] = {}
"""By name and version. A run pins the version, so one that has been released is never changed or removed."""


@overload
def strategy(function: Function, /) -> Strategy: ...
@overload
def strategy(*, version: int = 1, least: int = 1, most: int | None = None) -> Callable[[Function], Strategy]: ...
def strategy(function: Any = None, /, *, version: int = 1, least: int = 1, most: int | None = None) -> Any:
    """Mark a function of a team and a task as a strategy, for so many `members`.

    Raise `version` when it would ask for other steps than before. Runs that began on another version then fail.
    """

    def mark(function: Function) -> Strategy:
        shape = {"least": least, "most": most, "takes": ("options", "roles", "rounds", "confidence")}
        return _marked(function, function.__name__, version=version, built_in=False, **shape)

    return mark(function) if function else mark


def built_in(*also: str, **shape: Any) -> Callable[[Function], Function]:
    """Register a function as the next version of the strategy of its name, and of those that it is `also` called."""

    def register(function: Function) -> Function:
        for name in (function.__name__, *also):
            versions = STRATEGIES.setdefault(name, {})
            versions[len(versions) + 1] = _marked(function, name, version=len(versions) + 1, **shape)
        return function

    return register


def _marked(function: Function, name: str, **about: Any) -> Strategy:
    return Strategy(function, StrategyView(name=name, description=(getdoc(function) or "").partition("\n")[0], **about))
