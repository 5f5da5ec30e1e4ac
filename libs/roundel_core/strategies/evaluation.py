"""Calls a user's strategy by name, and turns each way in which that can fail into a decision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from roundel_contracts.base import Json
from roundel_core.strategies.custom import (
    Activation,
    Strategy,
    decision_from_json,
    decision_to_json,
    evaluate,
    unchanged,
)
from roundel_core.strategies.tasks import Result
from roundel_core.strategies.team import StrategyDecision
from roundel_values.digits import decode, encode
from roundel_values.json_values import MAX_DEPTH, clean, clean_text, shorten

_WRAPPING = 4
"""How deep a task's input lies in a decision."""


@dataclass(frozen=True)
class UserStrategies:
    own: dict[str, Strategy] = field(default_factory=dict)
    findings: Sequence[object] = ()
    """Why other strategies could not be imported."""

    def evaluate(
        self, name: str, version: int, activation: Activation, scrub: Callable[[Json], Json] = unchanged
    ) -> StrategyDecision:
        """Call a strategy in this thread. The decision holds only what the log can, whatever the strategy gives."""
        if name not in self.own:
            why = " ".join(
                [f"The strategy {name} is no longer in strategies/, or installed.", *map(str, self.findings)]
            )
            return _failure("strategy_changed", scrub(why))
        if self.own[name].about.version != version:
            why = f"This run began on version {version} of the strategy {name}, which is gone. Start another."
            return _failure("strategy_changed", why)

        def as_logged(value: object) -> Json:
            return scrub(clean(decode(encode(value)), MAX_DEPTH + _WRAPPING))

        try:
            decision = evaluate(self.own[name].function, activation, as_logged)
            return decision_from_json(as_logged(decision_to_json(decision)))
        except BaseException as error:
            return strategy_failed(name, scrub(f"{type(error).__name__}: {error}"))


def strategy_failed(name: str, why: str) -> StrategyDecision:
    return _failure("strategy_failed", f"The strategy {name} gave no answer. {why}")


def strategy_timed_out(name: str, seconds: float) -> StrategyDecision:
    return strategy_failed(name, f"It took over {seconds:g} s (ROUNDEL_STRATEGY_SECONDS).")


def _failure(code: str, message: str) -> StrategyDecision:
    return StrategyDecision(result=Result.failure(code, shorten(clean_text(message), 2000)))
