"""Roundel's side of the "agent loop": one `roundel dev` with default settings, driven over HTTP."""

import json
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench.load import http_connection, load
from tests.support.deployment import Deployment, agent, call, new_database, script, team

TOOLS = """
from _conversation import reply_at
from _words import kibibyte
from roundel import tool

@tool(effect="read")
async def fetch(page: int = 0) -> str:
    "Fetch some words."
    return kibibyte()

@tool(effect="write")
async def store(page: int) -> str:
    "Store some words."
    return kibibyte()

@tool(effect="read")
async def model(turn: int, turns: int) -> dict:
    "Stand in for a model, as the peers' steps do."
    return reply_at(turn, turns)
"""
WORKFLOW = """
from roundel import WorkflowContext, workflow

@workflow
async def loop(ctx: WorkflowContext, turns: int) -> str:
    turn = 0
    while "tool_calls" in (answer := await ctx.call("model", turn=turn, turns=turns)):
        await ctx.call("fetch", **answer["tool_calls"][0]["arguments"])
        turn += 1
    return answer["content"]
"""
_PEERS = Path(__file__).with_name("peers")
FILES = {
    "tools/fetch.py": TOOLS,
    "tools/_words.py": (_PEERS / "words.py").read_text(),
    "tools/_conversation.py": (_PEERS / "conversation.py").read_text().replace("from words ", "from _words "),
    "workflows/loop.py": WORKFLOW,
}
WORKLOADS = {"agent": ("turns-10", "Begin."), "workflow": ("loop", 10), "write": ("writes", "Begin.")}
"""The target and the input of each run of 21 steps."""


@contextmanager
def roundel(postgres, *turn_counts, delay=0, more_models=None, **options):
    """Start Roundel afresh with `WORKLOADS`, an agent `turns-N` per count, and a team `asks` that needs approval."""
    loops = {f"turns-{n}": ("fetch", n, delay) for n in turn_counts}
    loops |= {"warm-up": ("fetch", 2, 0), "writes": ("store", 10, 0)}
    models = {
        name: script(*([call(tool, page=page)] for page in range(turns)), "Done.", delay=delay)
        for name, (tool, turns, delay) in loops.items()
    }
    configuration = {"models": models | (more_models or {}), "permissions": {"tools": {"store": "allow"}}}
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder), new_database(postgres), configuration, FILES, **options) as deployment,
    ):
        deployment.start("dev")
        agents = [agent(name, [tool], name=name, max_iterations=10_000) for name, (tool, _, _) in loops.items()]
        deployment.client.definitions.apply([*agents, team(call("send_email"), name="asks")])
        drive(deployment, "warm-up", 50, 50)
        yield deployment
        assert deployment.logged("error") == []


def connection(deployment):
    return http_connection(deployment.processes[0].port)


async def start(request, target, input="Begin."):
    return json.loads(await request("POST /v1/runs", json.dumps({"target": target, "input": input})))["id"]


async def _run(request, target, input, ending):
    run = json.loads(await request(f"GET /v1/runs/{await start(request, target, input)}?wait=600"))
    assert run["status"] == ending, run


def run_many(deployment, target, input, at_once, ending="succeeded", **until):
    """Starts runs, and learns that each has come to rest. `load` says until when, and what is returned."""
    run = partial(_run, target=target, input=input, ending=ending)
    return load(deployment.processes[0].port, run, at_once, **until)


def drive(deployment, target, runs, at_once, ending="succeeded"):
    """The seconds that so many runs take, so many at once."""
    return run_many(deployment, target, "Begin.", at_once, ending, runs=runs)[1]


def stored_bytes(deployment):
    next(deployment.client.runs.list())  # Brings the projection of runs up to date, so that it is counted.
    return deployment.sql("SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables")[0][0]


def measure(deployment, meter, target, input, at_once, **until):
    """The figures that `peers/run.py` gives, and the meter's counts."""
    stored, counts, processor = stored_bytes(deployment), meter.counts(deployment), meter.processor_seconds(deployment)
    runs, seconds = run_many(deployment, target, input, at_once, **until)
    processor = meter.processor_seconds(deployment) - processor
    return {
        "runs": runs,
        "seconds": seconds,
        "processor": processor,
        "counts": meter.counts(deployment) - counts,
        "stored": stored_bytes(deployment) - stored,
    }
