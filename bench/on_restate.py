"""Restate's side of the "agent loop": its server, and `peers/restate_service.py` behind it. Both listen on loopback.

As it comes, the server has its default settings and the service runs under the SDK's own `python -m restate serve`.
Tuned or not, its log is synced to the disk before a step's result is given to the code.
"""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import httpx2

from bench.costs import processor_seconds
from bench.load import load
from roundel_stack.ports import HOST, free_port
from tests.protocols.javascript.node import installed
from tests.support.waiting import until

VERSION = "1.8.1"
PEERS = Path(__file__).with_name("peers")
PEERS_PYTHON = Path(__file__).parents[1] / ".venv-peers/bin/python"

TUNED_SERVER = {
    "RESTATE_DEFAULT_NUM_PARTITIONS": "1",
    "RESTATE_BIFROST__DEFAULT_PROVIDER": "local",
    "RESTATE_DISABLE_PROMETHEUS": "true",
    "RESTATE_LOG_FILTER": "error",
    "RESTATE_ROCKSDB_PERF_LEVEL": "disable",
    **{
        f"RESTATE_{store}__ROCKSDB_DISABLE_{work}": "true"
        for store in ("WORKER__STORAGE", "BIFROST__LOCAL")
        for work in ("STATISTICS", "WAL_COMPRESSION", "L0_L1_COMPRESSION")
    },
}
"""Restate's tuning. No gain came from dropping journals, larger command batches, one thread or two granian workers."""
TUNED_SERVICE = [
    "granian",
    "--interface=asginl",
    "--http=2",
    "--loop=uvloop",
    "--no-ws",
    "--factory",
    "restate_service:tuned",
]
PLAIN_SERVICE = ["restate", "serve", "restate_service:plain"]


@cache
def server_program():
    """Restate's makers publish it on npm. It is installed into the user's cache on first use."""
    folder, _ = installed("restate", (f"@restatedev/restate-server@{VERSION}",))
    (program,) = folder.glob("node_modules/@restatedev/restate-server-*/bin/restate-server")
    return program


@contextmanager
def _process(command, folder, environment):
    with (folder / "log").open("ab") as log:
        options = {"cwd": folder, "stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "process_group": 0}
        process = subprocess.Popen(command, env=os.environ | environment, **options)
    try:
        yield process.pid
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


async def _run(request):
    assert json.loads(await request("POST /agent/loop", "10")) == "Done."


@contextmanager
def restate(tuned):
    """Start Restate on an empty folder and warm it up. Yields `measure(at_once, **until)`, like Roundel's."""
    ingress, admin, node, service = (free_port() for _ in range(4))
    settings = {
        "RESTATE_DISABLE_TELEMETRY": "true",
        "RESTATE_LISTEN_MODE": "tcp",
        "RESTATE_BIND_IP": HOST,
        "RESTATE_ADVERTISED_HOST": HOST,
        "RESTATE_BIND_PORT": str(node),
        "RESTATE_INGRESS__BIND_PORT": str(ingress),
        "RESTATE_ADMIN__BIND_PORT": str(admin),
    } | (TUNED_SERVER if tuned else {})
    serve = [PEERS_PYTHON, "-m", *(TUNED_SERVICE if tuned else PLAIN_SERVICE), f"--host={HOST}", f"--port={service}"]

    def answers(port, path, body):
        with suppress(httpx2.TransportError):
            return http.post(f"http://{HOST}:{port}{path}", json=body).is_success

    def measure(at_once, **until):
        before = processor_seconds(**pids)
        runs, seconds = load(ingress, _run, at_once, **until)
        return {"runs": runs, "seconds": seconds, "processor": processor_seconds(**pids) - before}

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        http = stack.enter_context(httpx2.Client(timeout=60))
        pids = {
            "restate": stack.enter_context(_process([server_program()], folder, settings)),
            "its service": stack.enter_context(_process(serve, folder, {"PYTHONPATH": str(PEERS)})),
        }
        try:
            until(lambda: answers(admin, "/deployments", {"uri": f"http://{HOST}:{service}"}), 60, "Restate is ready")
            until(lambda: answers(ingress, "/agent/loop", 0), 60, "Restate serves the agent")
        except AssertionError as error:
            error.add_note((folder / "log").read_text())
            raise
        measure(50, runs=100)
        yield measure
