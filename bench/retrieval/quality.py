"""nDCG@10 on a judged collection, with binary relevance. A document ranks where its best passage does."""

import json
import math
import time
from statistics import fmean

from bench.targets import Target

FILES = ("documents.jsonl", "queries.jsonl")
EMBEDDER = "Xenova/all-MiniLM-L6-v2"


def measure(roundel, data, reranker):
    documents, queries = ([json.loads(line) for line in (data / name).read_bytes().splitlines()] for name in FILES)
    ways = {mode: {"mode": mode} for mode in ("keyword", "vector", "hybrid")}
    ways["multi_query"] = {"pattern": "multi_query"}
    ways |= {"reranked": {"rerank": True}} if reranker else {}
    with roundel(embedder={"model": EMBEDDER}, reranker=reranker and {"model": reranker}) as deployment:
        library, began = deployment.client.documents, time.perf_counter()
        ingested = library.add({"id": each["id"], "text": each["text"]} for each in documents)
        chunks, seconds = sum(each.chunks for each in ingested.documents), time.perf_counter() - began
        print(f"{len(documents)} documents ({len(ingested.failed)} failed), {chunks} chunks, in {seconds:.1f} s")
        scores = {}
        for name, options in ways.items():
            scores[name] = fmean(_ndcg(library.search(each["text"], limit=30, **options), each) for each in queries)
            print(f"nDCG@10 of {len(queries)} queries, {name}: {scores[name]:.4f}", flush=True)
    return [
        Target("nDCG@10, keyword", scores["keyword"], "", at_least=0.38),
        Target("nDCG@10, hybrid with MiniLM", scores["hybrid"], "", at_least=0.42),
    ]


def _ndcg(hits, query):
    relevant, ranked = set(map(str, query["relevant"])), list(dict.fromkeys(hit.document for hit in hits.items))
    gains = [1 / math.log2(rank + 2) for rank in range(10)]
    return sum(gain for gain, id in zip(gains, ranked, strict=False) if id in relevant) / sum(gains[: len(relevant)])
