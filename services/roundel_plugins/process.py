"""One plugin's process in the sandbox. It has no network and no files of the host's: only a socket to this service."""

import asyncio
import socket
import sys
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from time import monotonic

from pydantic_core import to_json

import roundel
from roundel.plugin.runner import OUT_OF_MEMORY, SOCKET
from roundel_contracts.base import Json
from roundel_contracts.manifests import MAX_CALL_SECONDS
from roundel_contracts.problems import Unavailable
from roundel_sandbox import Bind, JobNotStarted, NoSandbox, SandboxJob, SandboxLimits, SandboxResult, run
from roundel_service.settings import MIB, Settings
from roundel_values.json_values import BadValue, parse

MAX_MESSAGE_BYTES = 8 * MIB

_LIFE_SECONDS = 3600
_LIFE_CALLS = 2000
"""How many calls a process serves. Its output and leaks count for its whole life, so it is replaced early."""
_LIGHT_BYTES = 64 * 1024
_PROGRAM = "import sys; sys.path.append('/roundel/sdk'); from roundel.plugin.runner import main; main()"


class ProcessLost(Exception):
    """The plugin's process has ended, or no longer communicates."""


class PluginProcess:
    def __init__(self, settings: Settings) -> None:
        self.calls = 0
        self._settings = settings
        self._started_at = monotonic()
        self._stopped = False
        self._ended: Future[SandboxResult] = Future()
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    @property
    def is_usable(self) -> bool:
        """True if the process can serve another call."""
        alive = self._streams and not (self._stopped or self._ended.done() or self._streams[0].at_eof())
        return bool(alive) and self.calls < _LIFE_CALLS and monotonic() < self._started_at + _LIFE_SECONDS

    async def start(self, archive: bytes) -> None:
        """Start the sandbox, and wait for it to connect. None of the plugin's code runs before its first call."""
        loop = asyncio.get_running_loop()
        with TemporaryDirectory(prefix="roundel-") as folder, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"{folder}/s")
            listener.listen(1)
            listener.setblocking(False)
            Thread(target=self._run, args=[self._job(Path(folder, "s"), archive)], daemon=True).start()
            accepting, ending = asyncio.ensure_future(loop.sock_accept(listener)), asyncio.ensure_future(self._end())
            try:
                await asyncio.wait([accepting, ending], return_when=asyncio.FIRST_COMPLETED)
                if not accepting.done():
                    raise Unavailable(f"The plugin's sandbox did not start. {ending.result()}", "no_sandbox")
            finally:
                accepting.cancel()
                ending.cancel()
                await asyncio.wait([accepting])  # The loop must let go of the listener before that is closed.
        self._streams = await asyncio.open_unix_connection(sock=accepting.result()[0], limit=MAX_MESSAGE_BYTES)

    async def exchange(self, message: Json) -> dict[str, Json]:
        """Send the process a message, and return its next one."""
        assert self._streams
        reader, writer = self._streams
        try:
            if writer.is_closing():
                raise ConnectionError
            writer.write(to_json(message) + b"\n")
            await writer.drain()
            line, depth = await reader.readuntil(), self._settings.max_depth - 4
            reply = parse(line, depth) if len(line) < _LIGHT_BYTES else await asyncio.to_thread(parse, line, depth)
        except asyncio.LimitOverrunError:
            raise ProcessLost(f"It sent over {MAX_MESSAGE_BYTES // MIB} MiB at once. Have it return less.") from None
        except BadValue as error:
            raise ProcessLost(f"What it sent cannot be kept: {error}.") from None
        except (asyncio.IncompleteReadError, OSError):
            with suppress(TimeoutError):
                raise ProcessLost(await asyncio.wait_for(self._end(), 2)) from None
            raise ProcessLost("It closed its connection.") from None
        if not isinstance(reply, dict):
            raise ProcessLost("It sent what the SDK would not.")
        return reply

    def stop(self) -> None:
        self._stopped = True
        if self._streams:
            self._streams[1].transport.abort()

    def _job(self, socket: Path, archive: bytes) -> SandboxJob:
        settings = self._settings
        limits = SandboxLimits(
            seconds=_LIFE_SECONDS + MAX_CALL_SECONDS + 60,
            memory_bytes=settings.plugin_memory_mb * MIB,
            processes=32,
            disk_bytes=64 * MIB,
            output_bytes=2000,
            result_bytes=MIB,
        )
        binds = [Bind(socket, SOCKET), Bind(Path(roundel.__file__).parent, "/roundel/sdk/roundel")]
        command = [sys.executable, "-I", "-S", "-B", "-u", "-X", "utf8", "-c", _PROGRAM]
        private = [settings.project, *filter(None, [settings.data])]
        return SandboxJob(command, binds, stdin=archive, private=private, limits=limits)

    def _run(self, job: SandboxJob) -> None:
        self._ended.set_running_or_notify_cancel()
        try:
            self._ended.set_result(run(job, lambda: self._stopped))
        except Exception as error:
            self._ended.set_exception(error)

    async def _end(self) -> str:
        """Wait for the process to end, and return why it did."""
        try:
            outcome = await asyncio.wrap_future(self._ended)
        except (NoSandbox, JobNotStarted) as error:
            return str(error)
        if outcome.stopped == "memory" or outcome.exit_code == OUT_OF_MEMORY:
            return f"It used over {self._settings.plugin_memory_mb} MiB (ROUNDEL_PLUGIN_MEMORY_MB)."
        if outcome.stopped:
            reasons = {"output": "It flooded its output. Have it print less.", "processes": "It had over 32 threads."}
            return reasons.get(outcome.stopped, "It was stopped.")
        # Nothing that it printed is told: an earlier call, of another run, may have printed it.
        return f"Its process ended with the status {outcome.exit_code}.{'' if self.calls else _stderr(outcome)}"


def _stderr(outcome: SandboxResult) -> str:
    return f" {outcome.stderr.decode(errors='replace').strip()}".rstrip()
