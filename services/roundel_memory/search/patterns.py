"""The built-in retrievers. Each is `async def retriever(finder, search) -> list[Hit]`, as one of your own is."""

from collections.abc import Sequence

from roundel_contracts.documents import Hit, Search
from roundel_memory.ranking import fuse
from roundel_memory.search.finder import Finder
from roundel_memory.terms import terms

_DEPTH = 50
_PASSAGES_PER_DOCUMENT = 3


async def simple(finder: Finder, search: Search) -> list[Hit]:
    return await finder.find(search.query, search.limit)


async def multi_query(finder: Finder, search: Search) -> list[Hit]:
    """Searches for the query and for other wordings of it, and fuses the rankings."""
    depth = max(search.limit, _DEPTH)
    first = await finder.find(search.query, depth)
    wordings = dict.fromkeys(search.rewrites or _by_rule(search.query, first))
    rankings = [first, *[await finder.find(wording, depth) for wording in wordings if wording != search.query]]
    hits = {_key(hit): hit for ranking in rankings for hit in ranking}
    fused = fuse([_key(hit) for hit in ranking] for ranking in rankings)
    return [hits[key].model_copy(update={"score": score}) for key, score in fused[: search.limit]]


async def hierarchical(finder: Finder, search: Search) -> list[Hit]:
    """Picks the few documents whose best passages weigh most together, and then searches only those."""
    documents: dict[tuple[str, str], list[tuple[float, Hit]]] = {}
    for rank, hit in enumerate(await finder.find(search.query, _DEPTH * 2), 1):
        documents.setdefault((hit.collection, hit.document), []).append((1 / rank, hit))
    best = sorted(documents.values(), key=lambda found: -sum(weight for weight, _ in found[:_PASSAGES_PER_DOCUMENT]))
    within = [found[0][1] for found in best[: search.top_documents]]
    return await finder.find(search.query, search.limit, within=within)


def _by_rule(query: str, found: Sequence[Hit]) -> list[str]:
    """Reword a query twice: as its keywords alone, and followed by the start of its best passage."""
    key_words = " ".join(word for word in query.split() if terms(word))
    return [*filter(None, [key_words]), *(f"{query} {hit.text[:200]}" for hit in found[:1])]


def _key(hit: Hit) -> tuple[str, str, int]:
    return hit.collection, hit.document, hit.chunk
