"""Speed and recall over many synthetic chunks, each a document. Their vectors come from a server on loopback."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, product
from statistics import fmean

import numpy as np

from bench.targets import Target
from tests.support.fake_embeddings import fake_embeddings

QUERIES, WARM_UP = 200, 20
WORDS_A_CHUNK, WORDS_A_QUERY, VOCABULARY = 100, 8, 50_000
DIMENSIONS, LATENT, TOPICS = 384, 32, 200
GROUPS = 100


class Corpus:
    """Words follow Zipf's law, less its 30 commonest, as if they were stop words. A text begins with its number."""

    def __init__(self, size):
        self._random = random = np.random.default_rng(0)
        syllables = ["".join(each) for each in product("bdfgklmnprtvz", "aiou")]
        self._words = np.array(["".join(each) for each in islice(product(syllables, repeat=3), VOCABULARY)])
        self._shares = np.cumsum(1 / np.arange(31, 31 + VOCABULARY))
        topics = random.normal(size=(TOPICS, LATENT))[random.integers(TOPICS, size=size)]
        vectors = (topics + random.normal(size=topics.shape)) @ random.normal(size=(LATENT, DIMENSIONS))
        vectors += random.normal(scale=2, size=vectors.shape)
        self.vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).round(6)

    def text(self, number, words):
        drawn = np.searchsorted(self._shares, self._random.random(words) * self._shares[-1])
        return f"n{number} {' '.join(self._words[drawn])}"

    def embed(self, text):
        return self.vectors[int(re.match(r"n(\d+)", text)[1])].tolist()


def measure(roundel, size):
    corpus = Corpus(size + WARM_UP + QUERIES)
    queries = [corpus.text(number, WORDS_A_QUERY) for number in range(size, size + WARM_UP + QUERIES)]
    with fake_embeddings(corpus.embed) as server, roundel(kept=True, embedder=server.config) as deployment:
        library = deployment.client.documents
        rare = [set(each["text"].split()) for each in _fill(library, corpus, size)[7::GROUPS]]
        _timed("warm-up", library, queries[:WARM_UP] + [corpus.text(n, WORDS_A_QUERY) for n in range(QUERIES)])
        queries = queries[WARM_UP:]
        _, hybrid = _timed("hybrid", library, queries)
        _timed("keyword", library, queries, mode="keyword")
        nearest, _ = _timed("vector", library, queries, mode="vector")
        pages = [
            page
            for mode in ("hybrid", "keyword", "vector")
            for page in _timed(f"{mode}, 1% filter", library, queries, mode=mode, filter={"group": 7})[0]
        ]
        _timed("hybrid, 50% filter", library, queries[:50], filter={"group": {"$lt": GROUPS // 2}})
    exact = (np.argsort(-(corpus.vectors[:size] @ corpus.embed(query)))[:10] for query in queries)
    recall = fmean(len({int(hit.document) for hit in a} & set(b)) / 10 for a, b in zip(nearest, exact, strict=True))
    by_keyword = [min(10, sum(not words.isdisjoint(query.split()) for words in rare)) for query in queries]
    due = zip(pages, [10] * QUERIES + by_keyword + [10] * QUERIES, strict=True)  # Fewer may have a query's words.
    full = fmean(len(page) >= least and all(hit.metadata["group"] == 7 for hit in page) for page, least in due)
    print(f"recall@10 {recall:.4f}; full pages {full:.4f}")
    return [
        Target(f"hybrid search of {size:,} chunks, p95", hybrid, "ms", at_most=50),
        Target("vector recall@10", recall, "", at_least=0.95),
        Target("searches with a 1% filter that fill their page", full * 100, "%", at_least=100),
    ]


def _fill(library, corpus, size):
    documents = [
        {"id": str(number), "text": corpus.text(number, WORDS_A_CHUNK), "metadata": {"group": number % GROUPS}}
        for number in range(size)
    ]
    if [each.chunks for each in library.collections()] == [size]:
        print(f"{size} chunks were there already", flush=True)
        return documents
    began = time.perf_counter()
    with ThreadPoolExecutor(2) as senders:
        answers = senders.map(library.add, (documents[start : start + 1024] for start in range(0, size, 1024)))
        assert sum(each.chunks for answer in answers for each in answer.documents) == size
    print(f"{size} chunks in {time.perf_counter() - began:.1f} s", flush=True)
    return documents


def _timed(name, library, queries, **options):
    pages, times = [], []
    for query in queries:
        began = time.perf_counter()
        pages.append(library.search(query, **options).items)
        times.append((time.perf_counter() - began) * 1000)
    median, p95 = np.percentile(times, (50, 95))
    print(f"{name}: median {median:.1f} ms, p95 {p95:.1f} ms", flush=True)
    return pages, p95
