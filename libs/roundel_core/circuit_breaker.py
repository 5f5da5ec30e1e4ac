"""A circuit breaker, for a model or an outside tool. Times are seconds on any one clock.

closed ──failures in a row──→ open ──its seconds pass──→ half_open ──successes in a row──→ closed
                                ↑────────one failure─────────┘
"""

from roundel_contracts.models import BreakerConfig, BreakerState


class Breaker:
    def __init__(self, config: BreakerConfig) -> None:
        self._config = config
        self._streak = 0
        """Consecutive failures while the breaker is closed, and otherwise consecutive successes."""
        self._opened_at: float | None = None
        self._probing = False

    def state(self, now: float) -> BreakerState:
        if self._opened_at is None:
            return "closed"
        return "open" if now < self._opened_at + self._config.seconds else "half_open"

    def opens_in(self, now: float) -> float:
        """Return the seconds until the breaker lets a call through."""
        return 0 if self._opened_at is None else max(0, self._opened_at + self._config.seconds - now)

    def admits(self, now: float) -> bool:
        return self.state(now) != "open" and not self._probing

    def begin(self) -> bool:
        """Record that an admitted call begins. Returns whether it is the probe; pass that to `end`."""
        self._probing = self._opened_at is not None
        return self._probing

    def end(self, probe: bool, worked: bool | None, now: float) -> None:
        """Record a call's outcome. `worked` is None if it proves nothing, as when the call was cancelled."""
        self._probing &= not probe
        if worked is None or (self._opened_at is not None and not probe):
            return
        if probe:
            self._streak = self._streak + 1 if worked else 0
            if not worked:
                self._opened_at = now
            elif self._streak >= self._config.successes:
                self._opened_at, self._streak = None, 0
        else:
            self._streak = 0 if worked else self._streak + 1
            if self._streak >= self._config.failures:
                self._opened_at, self._streak = now, 0
