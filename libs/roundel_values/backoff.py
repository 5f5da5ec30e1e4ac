"""Exponential backoff, for every retry and poll in the project."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

_MAX_EXPONENT = 40


class Backoff(NamedTuple):
    """Delays that grow by `factor`, from `first` seconds up to `longest`."""

    first: float
    longest: float
    factor: float = 2

    def delay(self, retries: int, jitter: float = 1) -> float:
        """The seconds to wait after `retries` earlier waits. Recorded runs depend on this exact arithmetic.

        The caller draws the `jitter` factor, so that the core can derive it from the log.
        """
        return min(self.first * self.factor ** min(retries, _MAX_EXPONENT) * jitter, self.longest)

    def delays(self) -> Iterator[float]:
        """Each delay in turn, without end."""
        return map(self.delay, count())
