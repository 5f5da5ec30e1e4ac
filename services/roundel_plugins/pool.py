"""The pool of warm plugin processes. Each serves one installation in one workspace, and one call at a time."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from prometheus_client import Counter as Metric
from prometheus_client import Gauge

from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.requests.plugins import WAIT_SECONDS
from roundel_plugins.installations import Installation, Installations
from roundel_service.settings import Settings

if TYPE_CHECKING:
    from roundel_plugins.process import PluginProcess

_PROCESSES = Gauge("roundel_plugin_processes", "Plugins' processes, busy or warm")
_STARTS = Metric("roundel_plugin_starts", "Plugins' processes that were started")


class ProcessKey(NamedTuple):
    workspace: str
    plugin: str
    digest: str
    since: int

    @classmethod
    def of(cls, workspace: str, installation: Installation) -> "ProcessKey":
        return cls(workspace, installation.manifest.id, installation.digest, installation.since)


class PluginPool:
    def __init__(self, settings: Settings, installations: Installations) -> None:
        self._settings = settings
        self._installations = installations
        self._idle: dict[PluginProcess, tuple[ProcessKey, float]] = {}
        """The idle processes, the longest idle first, each with its key and when it became idle."""
        self._busy = Counter[str]()
        self._freed = asyncio.Event()
        _PROCESSES.set_function(lambda: len(self._idle) + self._busy.total())

    @asynccontextmanager
    async def process(self, key: ProcessKey, *, nested: bool) -> AsyncIterator["PluginProcess"]:
        """Borrow a process, which is stopped if the block raises.

        `nested` calls have reserved room, as others wait for them.
        """
        deadline = asyncio.get_running_loop().time() + WAIT_SECONDS
        await self._wait_for_room(key.workspace, nested, deadline)
        self._busy[key.workspace] += 1
        process = self._warm(key)
        try:
            if process is None:
                self._make_room(key.workspace)
                process = (await asyncio.to_thread(import_module, "roundel_plugins.process")).PluginProcess(
                    self._settings
                )
                await self._start(process, key, deadline)
            yield process
        except BaseException:
            if process:
                process.stop()
            raise
        else:
            self._idle[process] = key, monotonic()
        finally:
            self._busy -= Counter([key.workspace])
            self._freed.set()
            self._freed = asyncio.Event()

    async def sweep(self) -> None:
        """Stop the processes that have been idle too long, or whose plugin was disabled or changed."""
        for workspace in {key.workspace for key, _ in self._idle.values()}:
            installed = (await self._installations.of(workspace)).values()
            wanted = {ProcessKey.of(workspace, each) for each in installed if each.status == "enabled"}
            stale = monotonic() - self._settings.plugin_idle_seconds
            for process, (key, since) in list(self._idle.items()):
                if key.workspace == workspace and (key not in wanted or since < stale or not process.is_usable):
                    self._end(process)

    def close(self) -> None:
        for process in list(self._idle):
            self._end(process)

    async def _wait_for_room(self, workspace: str, nested: bool, deadline: float) -> None:
        most = self._settings.plugin_processes
        own, shared = (most // 2, most) if nested else (most // 4, most * 3 // 4)
        try:
            while self._busy[workspace] >= own or self._busy.total() >= shared:
                async with asyncio.timeout_at(deadline):
                    await self._freed.wait()
        except TimeoutError:
            detail = f"No process came free in {WAIT_SECONDS} s (ROUNDEL_PLUGIN_PROCESSES). Try again later."
            raise Refused(429, "overloaded", detail) from None

    def _warm(self, key: ProcessKey) -> "PluginProcess | None":
        for process in [process for process, (its, _) in reversed(self._idle.items()) if its == key]:
            if process.is_usable:
                del self._idle[process]
                return process
            self._end(process)
        return None

    def _make_room(self, workspace: str) -> None:
        most = self._settings.plugin_processes
        own = [process for process, (key, _) in self._idle.items() if key.workspace == workspace]
        if len(own) + self._busy[workspace] > most // 2:
            self._end(own[0])
        elif len(self._idle) + self._busy.total() > most:
            self._end(next(iter(self._idle)))

    async def _start(self, process: "PluginProcess", key: ProcessKey, deadline: float) -> None:
        _STARTS.inc()
        try:
            async with asyncio.timeout_at(deadline + 5):
                await process.start(await self._installations.code(key.workspace, key.digest))
        except OSError as error:
            why = error.strerror or str(error) or "it took too long"
            raise Unavailable(f"The plugin's sandbox did not start: {why}.", "no_sandbox") from None

    def _end(self, process: "PluginProcess") -> None:
        del self._idle[process]
        process.stop()
