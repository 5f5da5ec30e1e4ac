"""The arithmetic of ranking: BM25, and the fusion of several rankings. The constants are the customary ones."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

K = TypeVar("K", bound=Hashable)

K1, B = 1.5, 0.75
RRF_K = 60


def idf(having: int, total: int) -> float:
    """The inverse document frequency of a term that occurs in `having` of `total` texts."""
    return math.log(1 + (max(total - having, 0) + 0.5) / (having + 0.5))


def term_weight(count: Any, length: Any, mean_length: float) -> Any:
    """BM25's weight of `count` occurrences in a text of this length. Takes numbers or arrays."""
    return count * (K1 + 1) / (count + K1 * (1 - B + B * length / (mean_length or 1)))


def fuse(rankings: Iterable[Sequence[K]]) -> list[tuple[K, float]]:
    """Reciprocal rank fusion, best first. A tie goes to the earlier ranking."""
    scores: dict[K, float] = {}
    for ranking in rankings:
        for rank, key in enumerate(ranking, 1):
            scores[key] = scores.get(key, 0) + 1 / (RRF_K + rank)
    return sorted(scores.items(), key=lambda scored: -scored[1])
