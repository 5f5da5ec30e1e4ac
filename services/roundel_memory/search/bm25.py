"""BM25 over packed postings. Collections that are searched together count as one, so that their scores compare."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from roundel_memory.ranking import idf, term_weight
from roundel_memory.search.scopes import ChunkKey, FilteredDocuments, SearchScope

_ENTRY = np.dtype([("chunk", ">u4"), ("count", ">u2"), ("length", ">u2")])
_SPARSE = 16


def best(
    scopes: Sequence[SearchScope], postings: Sequence[Mapping[str, bytes]], limit: int
) -> list[tuple[ChunkKey, float]]:
    """Return the best chunks by BM25. `postings` are those of the query's terms in each scope. Blocks."""
    total = sum(scope.collection.chunks for scope in scopes)
    mean_length = sum(scope.collection.terms for scope in scopes) / (total or 1)
    having: Counter[str] = Counter()
    for each in postings:
        having.update({term: len(entries) // _ENTRY.itemsize for term, entries in each.items()})
    found: list[tuple[ChunkKey, float]] = []
    for scope, each in zip(scopes, postings, strict=True):
        if not each:
            continue
        entries = np.frombuffer(b"".join(each.values()), _ENTRY)
        sizes = [len(packed) // _ENTRY.itemsize for packed in each.values()]
        weights = np.repeat([idf(having[term], total) for term in each], sizes)
        weights *= term_weight(entries["count"].astype(float), entries["length"].astype(float), mean_length)
        chunks, scores = _summed(entries["chunk"].astype(np.int64), weights)
        if scope.passing:
            passes = _within(chunks, scope.passing)
            chunks, scores = chunks[passes], scores[passes]
        found += [((scope.collection.id, int(chunks[nth])), float(scores[nth])) for nth in _highest(scores, limit)]
    return sorted(found, key=lambda scored: -scored[1])[:limit]


def _summed(chunks: NDArray[np.int64], weights: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Sum the weights by chunk, in the chunks' order.

    A dense array is far quicker than a sort, unless it is mostly empty.
    """
    if chunks.max() > _SPARSE * len(chunks):
        distinct, slots = np.unique(chunks, return_inverse=True)
        return distinct, np.bincount(slots, weights).astype(np.float64, copy=False)
    sums = np.bincount(chunks, weights).astype(np.float64, copy=False)
    distinct = np.flatnonzero(sums > 0)
    return distinct, sums[distinct]


def _within(chunks: NDArray[np.int64], passing: FilteredDocuments) -> NDArray[np.bool_]:
    """Mark the chunks of the passing documents.

    Each is a range of numbers, so count the ranges that have begun and ended.
    """
    starts = np.array(passing.numbers)
    begun = np.searchsorted(np.sort(starts), chunks, "right")
    return begun > np.searchsorted(np.sort(starts + passing.chunks), chunks, "right")


def _highest(scores: NDArray[np.float64], limit: int) -> NDArray[np.intp]:
    """The indexes of the highest scores, best first. A tie goes to the earlier index."""
    least = np.partition(scores, -limit)[-limit] if len(scores) > limit else 0
    contenders = np.flatnonzero(scores >= least)
    return contenders[np.argsort(-scores[contenders], kind="stable")[:limit]]
