"""A project on its own `roundel dev`, for the length of a test session."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from roundel import ApiError, Client
from roundel_contracts.base import Json
from roundel_contracts.dev_files import CLIENT_FILE, DATA_FOLDER
from roundel_contracts.views import ENDED, RunStatus
from roundel_project.configuration import load_configuration, read_configuration
from roundel_testing.client import SkippingClient
from roundel_testing.clock import Clock
from roundel_testing.model import ScriptedModel

_READY_SECONDS = 600
"""How long `roundel dev` may take to start. The first start may have to install Postgres."""
_CANCEL_SECONDS = 5
_LEFT_OUT = ("roundel.yaml", "roundel.yml", ".env", DATA_FOLDER)
_KEPT_MODEL_KEYS = {"tier", "priority", "context_window", "price", "abilities"}


@dataclass(frozen=True)
class Roundel:
    client: Client
    model: ScriptedModel
    files: Path
    """The root of the file tools, which is not the project's own."""
    clock: Clock

    def finish(self) -> list[str]:
        """End a test, and return its model's unused replies and unexpected requests.

        Its open runs are cancelled, or the time that a later test skips would wake them.
        """
        problems = self.model.finish()
        self.clock.auto_skip = True
        statuses = [status for status in get_args(RunStatus) if status not in ENDED]
        if left := [run.id for status in statuses for run in self.client.runs.list(status=status)]:
            for id in left:
                with suppress(ApiError):  # It has ended meanwhile.
                    self.client.runs.get(id).cancel()
            with suppress(TimeoutError):
                self.clock.skip(0, timeout=_CANCEL_SECONDS)
            self.model.finish()
        return problems


@contextmanager
def run_project(project: Path, scratch: Path) -> Iterator[Roundel]:
    """Start the project, without its `.env` or any `ROUNDEL_*` variable, so that no test reaches a real deployment."""
    ours, theirs = socket.socketpair()
    with (
        ours,
        theirs,
        closing(Clock(ours)) as clock,
        ScriptedModel() as model,
        (scratch / "roundel.log").open("wb") as log,
    ):
        folder = _test_project(project.resolve(), scratch, model.url)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("ROUNDEL_")}
        command = [sys.executable, "-m", "roundel_cli", "dev", "--project", str(folder), "--port", "0"]
        command += ["--test-clock", str(theirs.fileno())]
        dev = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[theirs.fileno()]
        )
        theirs.close()
        try:
            _await_ready(dev, Path(log.name))
            address = json.loads((folder / DATA_FOLDER / CLIENT_FILE).read_text(encoding="utf-8"))
            with SkippingClient(address["url"], address["key"], "default", clock) as client:
                yield Roundel(client, model, scratch / "files", clock)
        finally:
            _stop(dev)


def _test_project(project: Path, scratch: Path, model_url: str) -> Path:
    """Make a folder that links to all of the project, and has a `roundel.yaml` with the scripted model."""
    configured = load_configuration(project).models
    folder = scratch / "project"
    for each in (folder, scratch / "files"):
        each.mkdir()
    for entry in project.iterdir():
        if entry.name.lower() not in _LEFT_OUT:
            (folder / entry.name).symlink_to(entry)
    scripted = {"provider": "openai-compatible", "base_url": model_url, "retries": {"times": 0}}
    models: dict[str, Json] = {"default": {}}
    models |= {name: it.model_dump(mode="json", include=_KEPT_MODEL_KEYS) for name, it in configured.items()}
    never_opens = {"breaker": {"failures": 10**9}}
    changed = {
        "models": {name: {**keys, **scripted, **never_opens, "model": name} for name, keys in models.items()},
        "files": str(scratch / "files"),
    }
    written = read_configuration(project)[1].document.value or {}
    (folder / "roundel.yaml").write_text(json.dumps(written | changed, ensure_ascii=False), encoding="utf-8")
    return folder


def _await_ready(dev: "subprocess.Popen[bytes]", log: Path) -> None:
    deadline = time.monotonic() + _READY_SECONDS
    while "Roundel is ready" not in (said := log.read_text(encoding="utf-8", errors="replace")):
        if dev.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"`roundel dev` did not start:\n{said}")
        time.sleep(0.05)
    if "error: " in said:
        raise RuntimeError(f"The project has problems:\n{said}")


def _stop(dev: "subprocess.Popen[bytes]") -> None:
    """Stop `roundel dev`. The first signal drains it, and the second stops it at once."""
    for stop, seconds in ((dev.terminate, 5), (dev.terminate, 30), (dev.kill, 5)):
        stop()
        try:
            dev.wait(seconds)
            return
        except subprocess.TimeoutExpired:
            continue
