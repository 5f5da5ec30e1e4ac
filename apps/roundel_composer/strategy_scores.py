"""Weighs how strategies have fared, by how like the present context their runs were and how many there are.

A success rate is a Beta distribution that begins uniform. Each run adds its likeness, from 0 to 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, sqrt
from typing import NamedTuple

from roundel_contracts.recommendations import Recommendation, Signature

ENOUGH = 3
"""The least evidence that a choice or an estimate rests on."""

_Z = 1.28
"""Nine times in ten, a rate is no more than so many deviations below its mean."""
_FROM_ELSEWHERE = 2
"""All the runs of other task types together weigh at most this, so no number of them outvotes those that apply."""
_USUAL = ("sequential", "parallel", "two_phase")


class OutcomeCounts(NamedTuple):
    """How the runs of one strategy in one context ended."""

    strategy: str
    signature: Signature
    runs: int
    successes: int
    seconds: float
    cost_usd: float
    """Both summed over the successes."""


@dataclass(frozen=True)
class StrategyScore:
    """A strategy's weighted record for the context at hand."""

    strategy: str
    runs: int
    successes: int
    evidence: float
    elsewhere: int
    mean: float
    deviation: float
    timed: float
    """The evidence behind the two figures."""
    seconds: float | None
    cost_usd: float | None

    @property
    def score(self) -> float:
        return max(0, self.mean - _Z * self.deviation)

    def record(self, task_type: str) -> str:
        kind = task_type.replace("_", " ")
        if self.runs:
            return f"{self.strategy} succeeded in {self.successes} of {self.runs} {kind} runs"
        return f"{self.strategy} has no {kind} runs yet" + (f", but {self.elsewhere} others" if self.elsewhere else "")

    def recommendation(self, task_type: str) -> Recommendation:
        reason = self.record(task_type)
        if self.runs:
            reason += f", which count as {self.evidence:.1f} like this one"
            reason += ": too few to go by" if self.evidence < ENOUGH else ""
        return Recommendation(
            strategy=self.strategy,
            score=round(self.score, 3),
            runs=self.runs,
            successes=self.successes,
            evidence=round(self.evidence, 2),
            seconds=self.seconds and round(self.seconds, 3),
            cost_usd=self.cost_usd and round(self.cost_usd, 6),
            reason=f"{reason}.",
        )


def likeness(one: Signature, other: Signature) -> float:
    """In all but the task type."""
    weight = sqrt(min(one.team_size, other.team_size) / max(one.team_size, other.team_size))
    for key, if_unlike in (("conditions", 0.7), ("nesting", 0.7), ("priority", 0.9), ("agents", 0.5)):
        weight *= 1 if getattr(one, key) == getattr(other, key) else if_unlike
    return weight


def score_of(strategy: str, tallies: Sequence[OutcomeCounts], wanted: Signature) -> StrategyScore:
    weighed = [(likeness(each.signature, wanted), each) for each in tallies if each.strategy == strategy]
    here = [(weight, each) for weight, each in weighed if each.signature.task_type == wanted.task_type]
    away = [(weight / 10, each) for weight, each in weighed if each.signature.task_type != wanted.task_type]
    shrink = _FROM_ELSEWHERE / max(_FROM_ELSEWHERE, sum(weight * each.runs for weight, each in away))
    counted = here + [(weight * shrink, each) for weight, each in away]
    total = 2 + sum(weight * each.runs for weight, each in counted)
    mean = (1 + sum(weight * each.successes for weight, each in counted)) / total
    comparable = [(weight, each) for weight, each in here if each.signature.agents == wanted.agents]
    timed = sum(weight * each.successes for weight, each in comparable)
    cost = sum(weight * each.cost_usd * wanted.team_size / each.signature.team_size for weight, each in comparable)
    return StrategyScore(
        strategy=strategy,
        runs=sum(each.runs for _, each in here),
        successes=sum(each.successes for _, each in here),
        evidence=sum(weight * each.runs for weight, each in here),
        elsewhere=sum(each.runs for _, each in away),
        mean=mean,
        deviation=sqrt(mean * (1 - mean) / (total + 1)),
        timed=timed,
        seconds=sum(weight * each.seconds for weight, each in comparable) / timed if timed else None,
        cost_usd=cost / timed if timed else None,
    )


def ranked(tallies: Sequence[OutcomeCounts], wanted: Signature, besides: Sequence[str] = ()) -> list[StrategyScore]:
    """All that have been used, and `besides` and the usual ones though they have not. The best first."""
    names = dict.fromkeys((*besides, *_USUAL, *sorted({each.strategy for each in tallies})))
    standings = [score_of(name, tallies, wanted) for name in names]
    return sorted(standings, key=lambda each: (-round(each.score, 2), each.cost_usd or 0, each.seconds or 0))


def advantage(other: StrategyScore, usual: StrategyScore) -> str | None:
    """In what way one is clearly better than the usual choice, if it is."""
    if other.evidence < ENOUGH:
        return None
    if usual.evidence < ENOUGH:
        return "has a proven record" if other.score >= max(0.65, usual.mean) else None
    if other.mean - usual.mean >= _Z * hypot(other.deviation, usual.deviation):
        return "succeeds more often"
    if min(other.timed, usual.timed) < 2 * ENOUGH or other.mean < usual.mean - 0.02:
        return None
    seconds, usual_seconds = other.seconds or 0, usual.seconds or 0
    cost, usual_cost = other.cost_usd or 0, usual.cost_usd or 0
    if cost < usual_cost / 1.5 and seconds <= usual_seconds * 1.5:
        return f"is as reliable and cheaper, ${cost:.4f} against ${usual_cost:.4f}"
    if seconds < min(usual_seconds / 1.5, usual_seconds - 1) and cost <= usual_cost * 1.1:
        return f"is as reliable and quicker, {seconds:.1f} s against {usual_seconds:.1f} s"
    return None
