"""What a definition may refer to."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Agent, Team
from roundel_contracts.problems import Flaw
from roundel_contracts.views import StrategyView
from roundel_core.agent.reminders import RULES, Rule
from roundel_core.agent.summaries import COMPRESSORS
from roundel_core.limits import MAX_FAN_OUT, MAX_NESTING
from roundel_core.strategies import BUILT_IN

MAX_DEFINITION_BYTES = 1024 * 1024

PLACEHOLDER = "__"
UNNAMED = "0-unnamed"
"""Placeholders for a value and for a name that were already reported, so that the rest can still be checked."""


@dataclass(frozen=True)
class ValidationContext:
    definitions: Mapping[str, Agent | Team]
    tools: Mapping[str, ToolSpec]
    models: Collection[str]
    """All that an agent's `model` may be: names, and the tiers and abilities that some model has."""
    max_nesting: int = MAX_NESTING
    reminders: Mapping[str, Rule] = field(default_factory=lambda: RULES)
    compressors: Collection[str] = tuple(COMPRESSORS)
    strategies: Mapping[str, StrategyView] = field(default_factory=lambda: BUILT_IN)
    denied: Collection[str] = ()
    """The tools whose every call is denied."""
    cron_flaws: Callable[[str, str], Iterable[Flaw]] | None = None
    """Checks a cron line and its time zone, which needs a calendar that the core does not have."""
    built_in: Collection[str] = ()
    """The names in `definitions` that come with Roundel."""
    max_bytes: int = MAX_DEFINITION_BYTES
    max_fan_out: int = MAX_FAN_OUT
    channels: Collection[str] = ()
    """The names that a policy's `notify` may list."""
    signs_in: bool = False
