"""A figure, and the bound that it should keep."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    what: str
    value: float
    unit: str
    at_most: float = float("inf")
    at_least: float = float("-inf")

    def __str__(self) -> str:
        bound = f"at most {self.at_most:g}" if self.at_most < float("inf") else f"at least {self.at_least:g}"
        verdict = "met" if self.at_least <= self.value <= self.at_most else "MISSED"
        return f"{verdict:<7}{self.what:<66}{self.value:>8.2f} {self.unit:<3} ({bound})"
