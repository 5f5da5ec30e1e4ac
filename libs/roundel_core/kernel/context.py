"""All that a decision depends on besides the run, its input and the time. None of it is needed to fold a run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from roundel_core.agent.reminders import RULES, Rule
from roundel_core.agent.routing import Model
from roundel_core.agent.summaries import COMPRESSORS, Compressor
from roundel_core.limits import MAX_EVENTS, MAX_FAN_OUT, MAX_NESTING


def _raise(what: str, error: Exception) -> None:
    raise error


@dataclass(frozen=True, slots=True)
class DecisionContext:
    models: Mapping[str, Model]
    max_events: int = MAX_EVENTS
    max_nesting: int = MAX_NESTING
    reminders: Mapping[str, Rule] = field(default_factory=lambda: RULES)
    compressors: Mapping[str, Compressor] = field(default_factory=lambda: COMPRESSORS)
    complain: Callable[[str, Exception], None] = _raise
    """Is told of a reminder rule or a compressor that raised, and that was passed over."""
    max_fan_out: int = MAX_FAN_OUT
