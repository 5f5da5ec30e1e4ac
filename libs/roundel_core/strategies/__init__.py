"""How a team's members work together. Importing this package is what fills `STRATEGIES`."""

from roundel_core.strategies import basic
from roundel_core.strategies.keyed import STRATEGIES

__all__ = ["STRATEGIES", "basic"]
