"""What a long history costs: a Roundel with 100,000 runs behind it, against one with a tenth of that."""

import asyncio
import json
import time
from statistics import median

import uvloop

from bench.on_roundel import connection, drive, roundel, start
from bench.targets import Target
from tests.support.waiting import until

RUNS = 100_000
ROUNDS, REQUESTS_A_ROUND = 9, 40
BEHIND = "SELECT FROM roundel.cursors WHERE name = ANY ($1) AND position < roundel.head() - 1000"


def ten_times_the_history(postgres):
    """Each run has ten events, and is made by the running product. The two take turns at being measured."""
    with roundel(postgres, 1) as long, roundel(postgres, 1) as short:
        for deployment, runs in ((long, RUNS), (short, RUNS // 10)):
            drive(deployment, "turns-1", runs, 50)
            until(lambda each=deployment: not each.sql(BEHIND, ["runs", "reviews"]), 600)
            print(f"{runs} runs, in {deployment.sql('SELECT roundel.head()')[0][0]} events", flush=True)
        rounds = [[uvloop.run(_requests(each)) for each in (long, short)] for _ in range(ROUNDS)]
        rounds += [[{"starting Roundel": _restart(each)} for each in (long, short)] for _ in range(3)]
    targets = []
    for what in rounds[0][0] | rounds[-1][0]:
        with_more, with_less = (median(pair[nth][what] for pair in rounds if what in pair[0]) for nth in (0, 1))
        print(f"{what}: {with_more * 1000:.1f} ms, against {with_less * 1000:.1f} ms")
        targets.append(Target(f"ten times the history: {what}", with_more / with_less, "x", at_most=1.5))
    return targets


async def _requests(deployment):
    """The median seconds of each kind. The runs that are opened are old ones, and others each time."""
    old = "SELECT id FROM roundel.runs TABLESAMPLE SYSTEM (10) ORDER BY random() LIMIT $1"
    ids = [row[0] for row in await asyncio.to_thread(deployment.sql, old, REQUESTS_A_ROUND)]
    async with connection(deployment) as request:

        async def open_a_run(id):
            assert json.loads(await request(f"GET /v1/runs/{id}"))["status"] == "succeeded"
            await request(f"GET /v1/runs/{id}/timeline")

        kinds = {
            "listing runs": lambda _: request("GET /v1/runs"),
            "listing the runs of a rare status": lambda _: request("GET /v1/runs?status=failed"),
            "listing the runs of a rare target": lambda _: request("GET /v1/runs?target=warm-up"),
            "opening a run": open_a_run,
            "starting a run": lambda _: start(request, "turns-1"),
        }
        seconds = {what: [] for what in kinds}
        for what, ask in kinds.items():
            for id in ids:
                began = time.perf_counter()
                await ask(id)
                seconds[what].append(time.perf_counter() - began)
    return {what: median(each) for what, each in seconds.items()}


def _restart(deployment):
    (dev,) = deployment.processes
    dev.stop()
    began = time.perf_counter()
    dev.start().ready()
    return time.perf_counter() - began
