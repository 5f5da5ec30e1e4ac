"""The program in the sandbox. It reads the plugin from standard input, and then serves one call at a time.

Each message on the socket is a line of JSON. The host trusts none of them.
"""

import dataclasses
import inspect
import io
import json
import os
import socket
import sys
import tarfile
import traceback
from functools import cache
from pathlib import Path
from threading import Lock
from types import ModuleType
from typing import Any

from roundel.plugin.errors import Blocked, HostError, PluginError, Skip, UnknownOutcome
from roundel.plugin.host import Host

SOCKET = "/roundel/host.sock"
OUT_OF_MEMORY = 86
"""The exit code of a plugin that ran out of memory."""

_NICENESS = 10
_FOLDER = Path("/tmp/plugin")
_RAISED = {"blocked": Blocked, "error": HostError, "unknown": UnknownOutcome}


class HostChannel:
    def __init__(self) -> None:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(SOCKET)
        self.stream = connection.makefile("rwb")
        self.turn = Lock()
        self.call: object = None

    def send(self, message: bytes) -> None:
        self.stream.write(message)
        self.stream.flush()

    def host(self, context: dict[str, Any]) -> Host:
        def ask(verb: str, arguments: dict[str, Any]) -> Any:
            with self.turn:
                if self.call is not context:
                    raise Blocked("This host's call has ended. Use the one that each call is given.")
                self.send(_line({"ask": verb, "arguments": arguments}))
                answer = json.loads(self.stream.readline())
            if answer["status"] != "ok":
                raise _RAISED[answer["status"]](answer["reason"])
            return answer["output"]

        self.call = context
        return Host(**context, _ask=ask)


def main() -> None:
    with tarfile.open(fileobj=io.BytesIO(sys.stdin.buffer.read())) as archive:
        for entry in archive:
            (_FOLDER / entry.name).parent.mkdir(parents=True, exist_ok=True)
            (_FOLDER / entry.name).write_bytes((archive.extractfile(entry) or io.BytesIO()).read())
    os.chdir(_FOLDER)
    os.nice(_NICENESS)  # Before any thread or code of the plugin's, which has no privilege to take it back.
    channel = HostChannel()
    while line := channel.stream.readline():
        request = json.loads(line)
        ending = _ending(request, channel.host(request["context"]))
        with channel.turn:
            channel.call = None
            channel.send(ending)


def _ending(request: dict[str, Any], host: Host) -> bytes:
    try:
        function = getattr(_module(request["entrypoint"]), request["function"])
        output = function(**request["arguments"], **({"host": host} if _takes_host(function) else {}))
        if inspect.iscoroutine(output):
            import asyncio

            output = asyncio.run(output)
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    except (PluginError, Skip, UnknownOutcome) as error:
        kinds = {Blocked: "blocked", Skip: "skipped", UnknownOutcome: "unknown", PluginError: "error"}
        return _line(
            {"status": next(it for kind, it in kinds.items() if isinstance(error, kind)), "reason": str(error)}
        )
    except Exception as error:
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(str(_FOLDER))]
        where = f" ({Path(own[-1].filename).relative_to(_FOLDER)}:{own[-1].lineno})" if own else ""
        return _line({"status": "error", "reason": f"{type(error).__name__}: {error}{where}"})
    try:
        return _line({"status": "ok", "output": output})
    except (TypeError, ValueError, RecursionError) as error:  # Not an error, which `retries` would run again.
        return _line({"status": "unknown", "reason": f"The call ran, but its result is not JSON: {error}."})


@cache
def _module(entrypoint: str) -> ModuleType:
    file = _FOLDER / entrypoint
    sys.path[:0] = [str(file.parent), str(_FOLDER)]
    source: str | bytes = file.read_bytes()
    if source[:2] in (b"\xff\xfe", b"\xfe\xff"):  # Which Python alone does not read.
        source = file.read_text("utf-16")
    module = ModuleType(file.stem)
    module.__file__ = str(file)
    sys.modules.setdefault(file.stem, module)
    exec(compile(source, file, "exec"), vars(module))
    return module


@cache
def _takes_host(function: Any) -> bool:
    return "host" in inspect.signature(function).parameters


def _line(message: dict[str, Any]) -> bytes:
    return json.dumps(message, default=_plain, allow_nan=False).encode() + b"\n"


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value) if each.repr}
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError(f"it holds a {type(value).__name__}")
