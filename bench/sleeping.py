"""Runs that sleep or wait for a signal, and Python workflows of many steps."""

import asyncio
import json
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import uvloop

from bench.on_roundel import connection, drive, roundel, start
from bench.targets import Target
from tests.support.deployment import Deployment, call, new_database, team
from tests.support.waiting import until

WORKFLOW = """
from roundel import WorkflowContext, workflow

@workflow
async def long(ctx: WorkflowContext, steps: int) -> None:
    for nth in range(steps):
        await ctx.call("echo", value=nth)
    await ctx.wait_for("go")
    await ctx.call("echo")
"""
TIMES = "SELECT time FROM roundel.events WHERE stream = $1 AND type = $2 ORDER BY seq"


def start_many(deployment, target, runs):
    waiting = iter(range(runs))

    async def lane():
        async with connection(deployment) as request:
            for _ in waiting:
                await start(request, target)

    async def lanes():
        await asyncio.gather(*(lane() for _ in range(50)))

    uvloop.run(lanes())


def many_runs_sleeping(postgres, runs=100_000):
    """Against a second Roundel that has none asleep. Both then do the same other work."""
    with roundel(postgres, 10) as crowded, roundel(postgres, 10) as empty:
        crowded.client.definitions.apply([team({"sleep": 86_400}, name="nap")])
        start_many(crowded, "nap", runs)
        assert crowded.sql("SELECT count(*) FROM roundel.events WHERE type = 'timer.started'")[0][0] == runs
        for each in (crowded, empty):
            drive(each, "turns-10", 300, 50)
        more = crowded.processes[0].resident_mb() - empty.processes[0].resident_mb()
    return [Target(f"{runs:,} runs sleeping: more memory", more, "MB", at_most=50)]


def many_timers_at_once(postgres, runs=10_000):
    with roundel(postgres) as deployment:
        due = datetime.now(UTC) + timedelta(seconds=runs / 100)
        deployment.client.definitions.apply([team({"sleep": due.isoformat()}, name="nap")])
        start_many(deployment, "nap", runs)
        assert datetime.now(UTC) < due, "The runs took too long to start."
        fired = "SELECT count(*), max(time) FROM roundel.events WHERE type = 'timer.fired'"
        while (so_far := deployment.sql(fired)[0])[0] < runs:
            assert datetime.now(UTC) < due + timedelta(minutes=5)
            time.sleep(2)
    return [Target(f"{runs:,} timers due at once have fired", (so_far[1] - due).total_seconds(), "s", at_most=10)]


def a_signal(postgres, runs=100):
    """Time a signal, from before its request is sent until the step after the wait has asked for its tool."""

    async def send(run):
        async with connection(deployment) as request:
            sent = datetime.now(UTC)
            await request("POST /v1/signals", json.dumps({"name": "go", "run": run.id}))
            await request(f"GET /v1/runs/{run.id}?wait=60")
            return sent

    with roundel(postgres) as deployment:
        deployment.client.definitions.apply([team({"wait": "go"}, call("fetch"), name="waits")])
        asleep = [deployment.client.runs.start("waits") for _ in range(runs)]
        until(lambda: deployment.processes[0].metric("roundel_runs_active") == 0)
        sent = {run.id: uvloop.run(send(run)) for run in asleep}
        took = [(deployment.sql(TIMES, id, "tool.requested")[0][0] - at).total_seconds() for id, at in sent.items()]
    return [Target("a signal, until the next step starts: median", median(took) * 1000, "ms", at_most=50)]


@contextmanager
def _with_the_workflow(postgres):
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder), new_database(postgres), files={"workflows/long.py": WORKFLOW}) as deployment,
    ):
        deployment.start("dev")
        yield deployment
        assert deployment.logged("error") == []


def a_long_workflow(postgres, few=50, many=5000):
    """The rebuild is timed after `kill -9`, from when the run takes its signal until it asks for its next call."""

    def until_it_waits(steps):
        """The run, and the seconds that a step took."""
        run = deployment.client.runs.start("long", steps)
        while not (waits := deployment.sql(TIMES, run.id, "signal.awaited")):
            time.sleep(1)
        return run, (waits[0][0] - deployment.sql(TIMES, run.id, "tool.requested")[0][0]).total_seconds() / steps

    with _with_the_workflow(postgres) as deployment:
        short = [until_it_waits(few)[1] for _ in range(4)]
        run, long = until_it_waits(many)
        short += [until_it_waits(few)[1] for _ in range(3)]
        deployment.restart()
        until_it_waits(1)  # So that the worker has begun to listen.
        deployment.client.signals.send("go", run=run.id)
        assert deployment.ended(run).status == "succeeded"
        woken, called = (deployment.sql(TIMES, run.id, type)[-1][0] for type in ("signal.received", "tool.requested"))
    print(
        f"a step takes {median(short) * 1000:.1f} ms in a workflow of {few}, and {long * 1000:.1f} ms in one of {many}"
    )
    return [
        Target(f"time a step in a workflow of {many:,}, against one of {few}", long / median(short), "x", at_most=1.2),
        Target("rebuilding it in a new worker", (called - woken).total_seconds(), "s", at_most=1),
    ]
