"""Finding runs and events in a long log, and retrying a thousand runs through a crash."""

import asyncio
import json
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlencode

import asyncpg
import uvloop

from bench.on_roundel import connection, roundel
from bench.targets import Target
from roundel_contracts.ids import run_id, shard_of
from tests.recovery.conftest import CONFIGURATION, FILES, Bank
from tests.support.deployment import Deployment, call, new_database, team
from tests.support.waiting import until

RUNS = 100_000
ROUNDS = 40
BEGAN = datetime(2026, 1, 1, tzinfo=UTC)
WORDS = [f"w{nth}" for nth in range(20_000)]
RARE = 20
"""How many runs of either log were cancelled, and have the word `rare`."""
EVENT = [
    "position",
    "time",
    "seq",
    "size",
    "version",
    "workspace",
    "stream",
    "type",
    "step",
    "actor",
    "salt",
    "digest",
    "hash",
    "payload",
]


def finding(postgres):
    """The two take turns at being measured. Both have a full page for each filter, or else the same few runs."""
    with roundel(postgres) as long, roundel(postgres) as short:
        sizes = {long: RUNS, short: RUNS // 10}
        with ThreadPoolExecutor() as pool:
            ids = dict(zip(sizes, pool.map(_fill, sizes, sizes.values()), strict=True))
        seconds = uvloop.run(_measure({each: _queries(runs, ids[each]) for each, runs in sizes.items()}))
    targets = []
    for what, (with_more, with_less) in seconds.items():
        p95 = [quantiles(each, n=20)[-1] * 1000 for each in (with_more, with_less)]
        medians = [median(each) * 1000 for each in (with_more, with_less)]
        print(f"{what}: p95 {p95[0]:.1f} against {p95[1]:.1f} ms, median {medians[0]:.1f} against {medians[1]:.1f} ms")
        targets.append(Target(f"{RUNS:,} runs: {what}, p95", p95[0], "ms", at_most=100))
        targets.append(Target(f"{RUNS:,} runs: {what}, against a tenth", p95[0] / p95[1], "x", at_most=1.5))
    return targets


def _queries(runs, ids):
    middle = BEGAN + timedelta(seconds=runs // 2)
    filters = {
        "a common word": {"q": "w1"},
        "a word of 1.5% of runs": {"q": "w125"},
        "a rare word": {"q": "rare"},
        "three words": {"q": "w1 w2 rare"},
        "metadata": {"metadata.customer": 7},
        "a glob of errors": {"error": "model_*"},
        "a starter": {"started_by": "user3"},
        "since": {"since": middle.isoformat()},
        "until": {"until": middle.isoformat()},
        "word, status and time": {"q": "w1", "status": "failed", "until": middle.isoformat()},
    }
    others = {
        "threads": "threads",
        "a short id": f"runs/{ids[0][-8:]}",
        "events of a rare type": "events?type=run.cancelled",
    }
    return {what: f"runs?{urlencode(query)}" for what, query in filters.items()} | others


async def _measure(queries):
    long, short = queries
    seconds = {what: ([], []) for what in queries[long]}
    async with connection(long) as one, connection(short) as other:
        for nth in range(ROUNDS + 5):
            for what, samples in seconds.items():
                for request, deployment, kept in zip((one, other), queries, samples, strict=True):
                    began = time.perf_counter()
                    answer = await request(f"GET /v1/{queries[deployment][what]}")
                    kept += [time.perf_counter() - began] if nth >= 5 else []
                    assert nth or json.loads(answer).get("items", True), what
    return seconds


def _fill(deployment, runs):
    """The log and the index of runs are written in bulk. The product itself then makes the runs searchable."""
    (dev,) = deployment.processes
    dev.stop()
    ids = asyncio.run(_write(deployment.database_url, runs))
    dev.start().ready()
    began = time.perf_counter()
    until(lambda: deployment.http.get("/v1/runs?q=rare").is_success, 600)
    print(f"{runs:,} runs were made searchable in {time.perf_counter() - began:.1f} s", flush=True)
    deployment.sql("VACUUM ANALYZE")
    return ids


async def _write(url, runs):
    database, chance = await asyncpg.connect(url), random.Random(1)
    head, events, rows = await database.fetchval("SELECT roundel.head()"), [], []
    weights = list(accumulate(1 / (nth + 1) for nth in range(len(WORDS))))
    for nth in range(runs):
        id, words = run_id(chance.randbytes(11)), chance.choices(WORDS, cum_weights=weights, k=20)
        status = "cancelled" if nth % (runs // RARE) == 0 else "failed" if nth % 10 == 1 else "succeeded"
        thread = f"t{nth // 20}" if nth % 4 == 0 else None
        start = {"target": "support", "definitions": {}, "thread": thread, "metadata": {"customer": nth % (runs // 50)}}
        start["input"] = " ".join(words[:10] + ["w1", "w2", "rare"] * (status == "cancelled"))
        error = {"code": "model_unavailable" if nth % 30 == 1 else "tool_error", "message": "It is down."}
        end = {"usage": {}, "output": " ".join(words[10:]), "error": error, "reason": "It was cancelled."}
        for seq, (type, data) in enumerate([("started", start), (status, end)], 1):
            payload, when = json.dumps(data).encode(), BEGAN + timedelta(seconds=nth)
            envelope = "default", id, f"run.{type}", "", f"user{nth % 25}", bytes(16), b"", bytes(32)
            events.append((head + 2 * nth + seq, when, seq, len(payload), 1, *envelope, payload))
        progress = json.dumps({"seq": 2, "ended": status}).encode()
        rows.append((id, "default", head + 2 * nth + 1, shard_of(id), "support", status, progress, thread))
    columns = ["id", "workspace", "position", "shard", "target", "status", "progress", "thread"]
    await database.copy_records_to_table("events", schema_name="roundel", records=events, columns=EVENT)
    await database.copy_records_to_table("runs", schema_name="roundel", records=rows, columns=columns)
    await database.execute(
        "UPDATE roundel.cursors SET position = roundel.head() WHERE name <> ALL ('{run_search,erasures}')"
    )
    await database.close()
    return [row[0] for row in rows]


def a_batch_retry(postgres, runs=1000):
    """Each run has made a write, and failed at a read before its second write. All of `roundel dev` is killed."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder), new_database(postgres), CONFIGURATION, FILES) as deployment,
    ):
        deployment.start("dev")
        client, bank = deployment.client, Bank(deployment, "bench")
        client.definitions.apply([team({"tool": "post", "args": {"id": "${input}"}}, bank.balance, call("pay"))])
        for nth in range(runs):
            client.runs.start("team", str(nth))

        def count(status):
            return deployment.sql("SELECT count(*) FROM roundel.events WHERE type = $1", f"run.{status}")[0][0]

        until(lambda: count("failed") == runs, 120)
        bank.up()
        began, batch = time.perf_counter(), client.batches.create("retry", status="failed")
        until(lambda: client.batches.get(batch.id).done >= runs // 2, 120)
        deployment.restart()
        assert client.batches.wait(batch.id, 120).done == runs
        until(lambda: count("succeeded") == runs, 120)
        seconds = time.perf_counter() - began
        originals = {run.id: run.retry_of for run in client.runs.list() if run.retry_of}
        writes = Counter((it["tool"], originals.get(it["run"], it["run"])) for it in deployment.ledger())
        assert len(originals) == len(set(originals.values())) == runs
        assert [count for (tool, _), count in writes.items() if tool != "balance"] == [1] * 2 * runs
    return [Target(f"a batch retry of {runs:,} runs, with a kill -9 midway", seconds, "s", at_most=60)]
