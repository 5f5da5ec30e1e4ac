"""Roundel's side of the "agent loop": one `roundel dev` with default settings, driven over HTTP."""

import asyncio
import json
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import uvloop

from tests.support.deployment import KEY, Deployment, agent, call, new_database, script, team

TOOL = """
from _words import kibibyte
from roundel import tool

@tool(effect="read")
async def fetch() -> str:
    "Fetch some words."
    return kibibyte()
"""
WARM_UP_TURNS = 2


@contextmanager
def roundel(postgres, *turn_counts, delay=0, environment=None):
    """On a new database, with an agent `turns-N` for each count, and a team `asks` that waits for an approval."""
    models = {f"turns-{n}": script(*[[call("fetch")]] * n, "Done.", delay=delay) for n in turn_counts}
    models["warm-up"] = script(*[[call("fetch")]] * WARM_UP_TURNS, "Done.")
    files = {"tools/fetch.py": TOOL, "tools/_words.py": (Path(__file__).parent / "peers/words.py").read_text()}
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder), new_database(postgres), {"models": models}, files, environment) as deployment,
    ):
        deployment.start("dev")
        agents = [agent(name, "fetch", name=name, max_iterations=10_000) for name in models]
        deployment.client.definitions.apply([*agents, team(call("send_email"), name="asks")])
        drive(deployment, "warm-up", 50, 50)
        yield deployment
        assert deployment.logged("error") == []


@asynccontextmanager
async def connection(deployment):
    """The least HTTP client that will do, since it shares the cores with what it measures."""
    reader, writer = await asyncio.open_connection("127.0.0.1", deployment.processes[0].port)

    async def request(line, body=""):
        head = f"{line} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {KEY}\r\nContent-Length: {len(body)}"
        writer.write(f"{head}\r\n\r\n{body}".encode())
        headers = (await reader.readuntil(b"\r\n\r\n")).lower()
        content = await reader.readexactly(int(headers.partition(b"content-length:")[2].split()[0]))
        assert headers.startswith(b"http/1.1 20"), content
        return content

    try:
        yield request
    finally:
        writer.close()


async def start(request, target):
    return json.loads(await request("POST /v1/runs", json.dumps({"target": target, "input": "Begin."})))["id"]


def drive(deployment, target, runs, at_once, ending="succeeded"):
    """The seconds that it takes to start so many runs, so many at once, and to learn that each has come to rest."""
    waiting = iter(range(runs))

    async def lane():
        async with connection(deployment) as request:
            for _ in waiting:
                run = json.loads(await request(f"GET /v1/runs/{await start(request, target)}?wait=600"))
                assert run["status"] == ending, run

    async def lanes():
        began = time.perf_counter()
        await asyncio.gather(*(lane() for _ in range(at_once)))
        return time.perf_counter() - began

    return uvloop.run(lanes())


def stored_bytes(deployment):
    next(deployment.client.runs.list())  # Brings the projection of runs up to date, so that it is counted.
    return deployment.sql("SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables")[0][0]


def measure(postgres, runs, at_once, turns):
    """The same figures as `peers/run.py` gives."""
    with roundel(postgres, turns) as deployment:
        before = stored_bytes(deployment)
        seconds = drive(deployment, f"turns-{turns}", runs, at_once)
        return {"steps": runs * (2 * turns + 1), "seconds": seconds, "bytes": stored_bytes(deployment) - before}
