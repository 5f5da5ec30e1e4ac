"""Measures how well and how fast documents are found, through the HTTP API. docs/memory.md has the method."""

import argparse
import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from bench.retrieval import quality, scale
from roundel_stack import Stack
from tests.support.deployment import Deployment, new_database, sql


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder with Cranfield's documents.jsonl and queries.jsonl")
    parser.add_argument("--only", choices=("quality", "scale"))
    parser.add_argument("--chunks", type=int, default=100_000)
    parser.add_argument("--reranker", help="a cross-encoder, to measure reranking too")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the synthetic chunks, so that they go in once")
    options = parser.parse_args()
    data = Path(options.data or "")
    if options.only != "scale" and not all((data / name).is_file() for name in quality.FILES):
        parser.error(f"give DATA=folder, with {' and '.join(quality.FILES)} in it")
    with (
        tempfile.TemporaryDirectory() as folder,
        Stack(options.keep or Path(folder), nats=False, on_progress=print) as stack,
    ):

        @contextmanager
        def roundel(*, kept=False, **memory):
            database = stack.postgres.url if kept else new_database(stack.postgres)
            configuration = {"memory": {"graph": {"documents": False}, **memory}}
            with Deployment(Path(tempfile.mkdtemp(dir=folder)), database, configuration) as it:
                it.start("dev")
                yield it
                assert it.logged("error") == []

        (server,) = sql(
            stack.postgres.url, "SELECT current_setting('server_version'), current_setting('shared_buffers')"
        )
        print(f"{os.cpu_count()} cores, Postgres {server[0]}, shared_buffers {server[1]}")
        targets = [] if options.only == "scale" else quality.measure(roundel, data, options.reranker)
        targets += [] if options.only == "quality" else scale.measure(roundel, options.chunks)
    print("", *targets, sep="\n")
    sys.exit(any(not target.at_least <= target.value <= target.at_most for target in targets))


main()
