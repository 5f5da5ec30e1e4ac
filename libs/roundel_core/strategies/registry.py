"""The strategies that are built in, by name and version."""

from collections.abc import Callable
from inspect import getdoc
from typing import Any, NamedTuple, TypeAlias

from roundel_contracts.views import StrategyView
from roundel_core.strategies.tasks import Result, Task
from roundel_core.strategies.team import AsyncTeam, Branch

FOR_EACH = "for-each"
"""What a run pins `for_each` as. No function can have this name, so no user's strategy has it."""

AsyncStrategy: TypeAlias = Callable[[AsyncTeam, Task], Branch[Result]]


class BuiltInStrategy(NamedTuple):
    function: AsyncStrategy
    about: StrategyView


STRATEGIES: dict[str, dict[int, BuiltInStrategy]] = {}
"""A run pins the version, so what a released version asks for never changes."""


def built_in(*names: str, versions: int = 1, **shape: Any) -> Callable[[AsyncStrategy], AsyncStrategy]:
    """Register a function as the next `versions` of the strategies with these names; by default, with its own."""

    def register(function: AsyncStrategy) -> AsyncStrategy:
        for name in (names or (function.__name__,)) * versions:
            known = STRATEGIES.setdefault(name, {})
            about = describe(function, name, version=len(known) + 1, **shape)
            known[about.version] = BuiltInStrategy(function, about)
        return function

    return register


def describe(function: object, name: str, **about: Any) -> StrategyView:
    return StrategyView(name=name, description=(getdoc(function) or "").partition("\n")[0], **about)
