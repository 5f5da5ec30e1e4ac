"""Roundel alone: many runs at once, many runs waiting, one very long run, and a takeover."""

import asyncio
import json
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import uvloop

from bench.on_roundel import connection, drive, roundel, start
from bench.targets import Target
from tests.support.deployment import Deployment, agent, new_database, script, team
from tests.support.waiting import until

MODEL_SECONDS = 5

# An outcome's time is when the decider took it, and a request's is from before its commit. So each interval holds
# a commit, and all the queueing and messaging of its step.
ADDED_SECONDS = """
    SELECT extract(epoch FROM took)::float8 - CASE WHEN type = 'model.completed' THEN $1 ELSE 0 END
    FROM (SELECT type, time - lag(time) OVER (PARTITION BY stream ORDER BY seq) AS took
          FROM roundel.events WHERE position > $2) steps
    WHERE type IN ('model.completed', 'tool.completed')
"""


def many_runs_on_a_slow_model(postgres, runs=2000):
    """The runs arrive evenly during one model call's time, and then all go on together for 21 steps."""
    with roundel(postgres, 10, delay=MODEL_SECONDS) as deployment:
        dev, head = deployment.processes[0], deployment.sql("SELECT roundel.head()")[0][0]
        ended = dev.metric("roundel_runs_ended_total")
        arrivals = iter(range(runs))

        async def lane(began):
            async with connection(deployment) as request:
                for nth in arrivals:
                    await asyncio.sleep(began + MODEL_SECONDS * nth / runs - time.monotonic())
                    await start(request, "turns-10")

        async def arrive():
            await asyncio.gather(*(lane(time.monotonic()) for _ in range(20)))

        uvloop.run(arrive())
        assert dev.metric("roundel_runs_active") == runs
        peak = 0
        while dev.metric("roundel_runs_ended_total") < ended + runs:
            peak = max(peak, dev.resident_mb())
            time.sleep(2)
        added = [row[0] * 1000 for row in deployment.sql(ADDED_SECONDS, MODEL_SECONDS, head)]
        assert len(added) == runs * 21
    print(f"{runs} runs on a slow model: {median(added):.1f} ms added a step at the median")
    return [
        Target("2,000 runs on a 5 s model: added a step, p99", quantiles(added, n=100)[98], "ms", at_most=50),
        Target("2,000 runs on a 5 s model: memory", peak, "MB", at_most=600),
    ]


def many_runs_waiting(postgres, runs=10_000):
    """Against a second Roundel that has none waiting, the two taking turns."""
    with roundel(postgres, 10) as crowded, roundel(postgres, 10) as empty:
        drive(crowded, "asks", runs, 50, ending="waiting")
        assert sum(1 for _ in crowded.client.reviews.list(status="pending")) == runs
        seconds = [[drive(each, "turns-10", 300, 50) for each in (crowded, empty)] for _ in range(5)]
        more = crowded.processes[0].resident_mb() - empty.processes[0].resident_mb()
    slowing = median(with_them / without for with_them, without in seconds)
    return [
        Target("10,000 runs waiting: more memory", more, "MB", at_most=50),
        Target("10,000 runs waiting: time of other runs, against none waiting", slowing, "x", at_most=1.1),
    ]


def a_long_timeline(postgres, turns=2500):
    with roundel(postgres, turns) as deployment:
        run = deployment.client.runs.start(f"turns-{turns}").wait(600)

        async def read(query):
            """The milliseconds until the last byte of each page, added up, and the frames."""
            seconds, frames, after = 0, 0, "0"
            async with connection(deployment) as request:
                while after and (query or not frames):
                    began = time.perf_counter()
                    content = await request(f"GET /v1/runs/{run.id}/timeline?after={after}{query}")
                    seconds += time.perf_counter() - began
                    page = json.loads(content)
                    frames, after = frames + len(page["items"]), page["next"]
            return seconds * 1000, frames

        whole, first = (median(uvloop.run(read(query)) for _ in range(9)) for query in ("&limit=10000", ""))
        assert whole[1] == run.seq >= 10_000
    return [
        Target(f"timeline of {whole[1]} events", whole[0], "ms", at_most=250),
        Target(f"its first page, of {first[1]}", first[0], "ms", at_most=30),
    ]


def a_takeover(postgres, runs=250):
    """Time a takeover, from the `kill -9` of one of two orchestrators until the other has all the runs."""
    configuration = {"models": {"slow": script("Done.", delay=600)}}
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder), new_database(postgres), configuration) as two,
    ):
        dying, heir, *_ = two.start("orchestrator", "orchestrator", "tools", "gateway")
        until(lambda: dying.metric("roundel_shards_held") == heir.metric("roundel_shards_held") == 32)
        for _ in range(runs):
            two.client.runs.start(agent("slow"))
        began = time.monotonic()
        dying.kill()
        until(lambda: heir.metric("roundel_runs_active") == runs)
        return [Target("a dead orchestrator's runs have moved", time.monotonic() - began, "s", at_most=15)]


def a_long_sequence(postgres):
    """A tool call for each member. The two sizes take turns."""

    def processor_seconds(name):
        before = dev.metric("process_cpu_seconds_total")
        drive(deployment, name, 1, 1)
        return dev.metric("process_cpu_seconds_total") - before

    with roundel(postgres) as deployment:
        (dev,), sizes = deployment.processes, (100, 1000)
        deployment.client.definitions.apply([team(*[{"tool": "fetch"}] * size, name=f"of-{size}") for size in sizes])
        rounds = [[processor_seconds(f"of-{size}") for size in sizes] for _ in range(7)]
    small, large = map(median, zip(*rounds, strict=True))
    print(f"a sequence of 100 takes {small:.2f} s of processor time, and one of 1,000 {large:.2f} s")
    return [Target("a sequence of 1,000, against one of 100", large / small, "x", at_most=12)]


def a_fan_out(postgres):
    """A tool call for each item, with the default concurrency. The two sizes take turns."""
    with roundel(postgres) as deployment:
        fans = [team({"tool": "fetch", "for_each": list(range(size))}, name=f"fan-{size}") for size in (100, 1000)]
        deployment.client.definitions.apply(fans)
        small, large = map(
            median, zip(*([drive(deployment, each["name"], 1, 1) for each in fans] for _ in range(7)), strict=True)
        )
    print(f"a fan-out of 100 takes {small:.2f} s, and one of 1,000 {large:.2f} s")
    return [Target("a fan-out of 1,000, against one of 100", large / small, "x", at_most=12)]
