"""Scores strategies by their past runs, each weighted by its similarity to the present context.

A success rate is a Beta distribution that begins uniform. Each run adds its similarity, from 0 to 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, sqrt
from typing import NamedTuple

from roundel_contracts.recommendations import Recommendation, Signature

MIN_EVIDENCE = 3
"""The least evidence, in weighted runs, on which a choice or an estimate is based."""

_Z = 1.28
"""The z-score of a one-sided 90% bound: a score is this many deviations below the mean."""
_MAX_OTHER_TYPE_WEIGHT = 2
"""The total weight of all runs of other task types, so that no number of them outweighs the relevant ones."""
_DEFAULT_STRATEGIES = ("sequential", "parallel", "two_phase")


class OutcomeCounts(NamedTuple):
    """How the runs of one strategy in one context ended."""

    strategy: str
    signature: Signature
    runs: int
    successes: int
    seconds: float
    cost_usd: float
    """The cost of the successful runs, summed. `seconds` is summed over the same runs."""


@dataclass(frozen=True)
class StrategyScore:
    """A strategy's weighted record for the context at hand."""

    strategy: str
    runs: int
    successes: int
    evidence: float
    other_type_runs: int
    mean: float
    deviation: float
    timed_evidence: float
    """The weighted number of successes behind `seconds` and `cost_usd`."""
    seconds: float | None
    cost_usd: float | None

    @property
    def score(self) -> float:
        return max(0, self.mean - _Z * self.deviation)

    def record(self, task_type: str) -> str:
        kind = task_type.replace("_", " ")
        if self.runs:
            return f"{self.strategy} succeeded in {self.successes} of {self.runs} {kind} runs"
        return f"{self.strategy} has no {kind} runs yet" + (
            f", but {self.other_type_runs} others" if self.other_type_runs else ""
        )

    def recommendation(self, task_type: str) -> Recommendation:
        reason = self.record(task_type)
        if self.runs:
            reason += f", which count as {self.evidence:.1f} like this one"
            reason += ": too few to go by" if self.evidence < MIN_EVIDENCE else ""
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


def similarity(one: Signature, other: Signature) -> float:
    """Return how alike two contexts are, from 0 to 1, ignoring the task type."""
    weight = sqrt(min(one.team_size, other.team_size) / max(one.team_size, other.team_size))
    for key, if_unlike in (("conditions", 0.7), ("nesting", 0.7), ("priority", 0.9), ("agents", 0.5)):
        weight *= 1 if getattr(one, key) == getattr(other, key) else if_unlike
    return weight


def score_of(strategy: str, counts: Sequence[OutcomeCounts], wanted: Signature) -> StrategyScore:
    weighed = [(similarity(each.signature, wanted), each) for each in counts if each.strategy == strategy]
    same_type = [(weight, each) for weight, each in weighed if each.signature.task_type == wanted.task_type]
    other_type = [(weight / 10, each) for weight, each in weighed if each.signature.task_type != wanted.task_type]
    shrink = _MAX_OTHER_TYPE_WEIGHT / max(
        _MAX_OTHER_TYPE_WEIGHT, sum(weight * each.runs for weight, each in other_type)
    )
    counted = same_type + [(weight * shrink, each) for weight, each in other_type]
    total = 2 + sum(weight * each.runs for weight, each in counted)
    mean = (1 + sum(weight * each.successes for weight, each in counted)) / total
    comparable = [(weight, each) for weight, each in same_type if each.signature.agents == wanted.agents]
    timed_evidence = sum(weight * each.successes for weight, each in comparable)
    cost = sum(weight * each.cost_usd * wanted.team_size / each.signature.team_size for weight, each in comparable)
    return StrategyScore(
        strategy=strategy,
        runs=sum(each.runs for _, each in same_type),
        successes=sum(each.successes for _, each in same_type),
        evidence=sum(weight * each.runs for weight, each in same_type),
        other_type_runs=sum(each.runs for _, each in other_type),
        mean=mean,
        deviation=sqrt(mean * (1 - mean) / (total + 1)),
        timed_evidence=timed_evidence,
        seconds=sum(weight * each.seconds for weight, each in comparable) / timed_evidence if timed_evidence else None,
        cost_usd=cost / timed_evidence if timed_evidence else None,
    )


def ranked(counts: Sequence[OutcomeCounts], wanted: Signature, candidates: Sequence[str] = ()) -> list[StrategyScore]:
    """Score every strategy that has runs, the `candidates` and the default ones, best first."""
    names = dict.fromkeys((*candidates, *_DEFAULT_STRATEGIES, *sorted({each.strategy for each in counts})))
    scores = [score_of(name, counts, wanted) for name in names]
    return sorted(scores, key=lambda each: (-round(each.score, 2), each.cost_usd or 0, each.seconds or 0))


def advantage(other: StrategyScore, usual: StrategyScore) -> str | None:
    """Describe how `other` is clearly better than the usual choice, or return None if it is not."""
    if other.evidence < MIN_EVIDENCE:
        return None
    if usual.evidence < MIN_EVIDENCE:
        return "has a proven record" if other.score >= max(0.65, usual.mean) else None
    if other.mean - usual.mean >= _Z * hypot(other.deviation, usual.deviation):
        return "succeeds more often"
    if min(other.timed_evidence, usual.timed_evidence) < 2 * MIN_EVIDENCE or other.mean < usual.mean - 0.02:
        return None
    seconds, usual_seconds = other.seconds or 0, usual.seconds or 0
    cost, usual_cost = other.cost_usd or 0, usual.cost_usd or 0
    if cost < usual_cost / 1.5 and seconds <= usual_seconds * 1.5:
        return f"is as reliable and cheaper, ${cost:.4f} against ${usual_cost:.4f}"
    if seconds < min(usual_seconds / 1.5, usual_seconds - 1) and cost <= usual_cost * 1.1:
        return f"is as reliable and quicker, {seconds:.1f} s against {usual_seconds:.1f} s"
    return None
