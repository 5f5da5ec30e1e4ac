"""A worker's child processes: which one runs what, and when one is replaced."""

import asyncio
import socket
from collections.abc import Callable
from dataclasses import replace
from math import inf
from time import monotonic
from typing import Any

import structlog
from prometheus_client import Counter, Gauge

from roundel_project.findings import FileFinding
from roundel_project.tools import import_timeout
from roundel_service.fair_queue import FairQueue
from roundel_service.runtime import Runtime
from roundel_tools.child.channel import ProcessRole
from roundel_tools.child.fork_server import ForkServer
from roundel_tools.child.project import Catalog, ProjectSetup
from roundel_tools.child.startup import first_child
from roundel_tools.pipeline.protected_paths import CHILD_IMPORTS
from roundel_tools.processes.child_process import ChildProcess, ChildRequest, ProcessEnded

_IDLE_SECONDS = 60
_STARTING_AT_ONCE = 2
_IMPORT_MARGIN_SECONDS = 2
_RETRY_SECONDS = 5

_PROCESSES = Gauge("roundel_tool_processes", "Child processes in which this worker runs users' code")
_LOST = Counter("roundel_tool_processes_lost", "Child processes that ended, or were ended, in the middle of a call")

logger = structlog.get_logger()


class ProcessPool:
    """Starts and assigns children. A write has a process to itself, unless its tool shares in-memory state."""

    def __init__(self, runtime: Runtime, on_import: Callable[[], None]) -> None:
        """`on_import` is called when the project had to be imported again, since the catalog may have changed."""
        self.catalog = Catalog()
        self._on_import = on_import
        self.isolated_tools: set[str] = set()
        """The tools that have crashed or stalled a process. They share none again, unless they have state."""
        self.children: set[ChildProcess] = set()
        self._runtime = runtime
        self._setup: ProjectSetup | None = None
        self._first: ForkServer | None = None
        self._server: ForkServer | None = None
        self._old_servers: list[ForkServer] = []
        self._importer: ChildProcess | None = None
        """The process that imported the project, if threads or connections keep all state there."""
        self._importing = asyncio.Lock()
        self._failed_at = -inf
        self._shared: dict[tuple[ProcessRole, str], ChildProcess] = {}
        self._idle: list[ChildProcess] = []
        self._starting: set[ChildProcess] = set()
        self._waiting = FairQueue[asyncio.Future[ChildProcess | None]]()
        _PROCESSES.set_function(lambda: len(self.children))

    async def load(self, setup: ProjectSetup) -> None:
        """Import the project afresh. What is under way finishes with the old code."""
        async with self._importing:
            self._setup = setup
            self.isolated_tools.clear()
            await self._import()

    async def shared(self, role: ProcessRole, name: str = "") -> ChildProcess:
        """Return the process that calls of this role and name share. Raises `ProcessEnded` if the import fails."""
        if (child := self._shared.get((role, name))) and child.usable and not child.retired:
            return child
        keeps_state = role in (ProcessRole.STATE, ProcessRole.WORKFLOWS)
        await self._import_if_lost(for_state=keeps_state)
        if not ((child := self._shared.get((role, name))) and child.usable and not child.retired):
            child = self._shared[role, name] = (keeps_state and self._importer) or self._fork(role)
        return child

    async def alone(self, workspace: str, run: str) -> ChildProcess:
        """Return a process for one caller, who must `release` it. Raises `ProcessEnded` if none can be started."""
        while self._idle:
            if (child := self._idle.pop()).usable and not child.retired:
                child.holders += 1
                return child
        await self._import_if_lost(for_state=False)
        self._waiting.add(workspace, run, waiter := asyncio.Future[ChildProcess | None]())
        if self._idle:  # It came free during an import.
            self._offer(self._idle.pop())
        self._grow()
        try:
            return await waiter or await self.alone(workspace, run)
        finally:
            self._waiting.discard(waiter)

    def release(self, child: ChildProcess) -> None:
        child.holders -= 1
        if child.role is ProcessRole.ALONE:
            for request in child.requests.values():
                request.once_stopped(lambda: self._offer(child))
            self._offer(child)

    async def tick(self) -> None:
        assert self._setup
        for child in list(self.children):
            child.tick(self._setup.settings.tool_memory_mb << 20)
            if child.is_stalled and len(child.requests) == 1:
                self.isolated_tools.update(each.tool for each in child.requests.values())
        self._idle = [child for child in self._idle if child.usable]
        for child in self._idle[:-1]:
            if child.used_at < monotonic() - _IDLE_SECONDS:
                child.used_at = monotonic()
                child.tell("say_if_idle")
        for server in [each for each in self._old_servers if not (each.children and each.alive)]:
            self._old_servers.remove(server)
            server.close()
        self._grow()

    async def recover(self) -> None:
        """Retry a failed import or fork. No call would trigger that, since a worker that is not ready may get none."""
        if "tools" in self._runtime.faults and monotonic() - self._failed_at > _RETRY_SECONDS:
            await self._import_if_lost(for_state=False, must=False)
            if self._server and self._server.alive and not self._starting:
                self._starting.add(self._fork(ProcessRole.ALONE))

    def close(self) -> None:
        for child in self.children:
            child.kill("was ended with its worker")
        for server in filter(None, (*self._old_servers, self._server, self._first)):
            server.close()

    async def _import_if_lost(self, *, for_state: bool, must: bool = True) -> None:
        async with self._importing:
            importer = self._importer if for_state else None
            is_lost = not (self._server and self._server.alive) or (
                importer and (importer.retired or not importer.usable)
            )
            if is_lost and monotonic() - self._failed_at > _RETRY_SECONDS:
                is_lost = not await self._import()
                self._on_import()
            if is_lost and must:
                raise ProcessEnded("could not be started, since the project cannot be imported")

    async def _import(self) -> bool:
        """Import the project, and return whether that worked.

        A file that crashes or hangs is skipped in the next try.
        """
        assert self._setup
        while isinstance(outcome := await self._try_import(self._setup), FileFinding):
            if not outcome.file:
                self._fail(f"The project cannot be imported. {outcome.message}")
                return False
            self._setup = replace(self._setup, skipped=self._setup.skipped | {outcome.file: outcome})
        for child in self.children:
            child.retired = True
        self._old_servers += filter(None, [self._server])
        self.catalog, self._server, self._importer = outcome
        CHILD_IMPORTS.add(self.catalog.imports)
        self._shared.clear()
        self._runtime.faults.pop("tools", None)
        if self._importer and self._importer.usable:
            self.children.add(self._importer)
            self._configure(self._importer, ProcessRole.STATE)
        return True

    async def _try_import(self, setup: ProjectSetup) -> tuple[Catalog, ForkServer, ChildProcess | None] | FileFinding:
        if not (self._first and self._first.alive):
            self._first = ForkServer(first_child())
        notes, file, seconds = asyncio.Queue[tuple[str, Any]](), "", setup.settings.import_seconds

        def notify(child: ChildProcess, what: str, value: Any) -> None:
            self._on_notification(child, what, value) if child in self.children else notes.put_nowait((what, value))

        control, theirs = socket.socketpair()
        server, importer = ForkServer(control), ChildProcess(self._first, notify, [theirs])
        importer.channel.send(setup)
        while True:
            try:
                what, value = await asyncio.wait_for(notes.get(), (seconds if file else 60) + _IMPORT_MARGIN_SECONDS)
            except TimeoutError:
                what, value = "stuck", import_timeout(file, 1, seconds)
            if what == "importing":
                file = value
            elif what == "imported":
                catalog, stays = value
                if not stays:
                    while not importer.pid and self._first.alive:
                        await asyncio.sleep(0.01)
                    self._first.spare(importer)
                    importer.detach()
                return catalog, server, importer if stays else None
            elif what in ("stuck", "ended"):
                importer.kill("was given up")
                server.close()
                return (
                    value
                    if what == "stuck"
                    else FileFinding(file, 1, "", f"The process that imported it {importer.ending}.")
                )

    def _fail(self, why: str) -> None:
        logger.error("tool_processes_unavailable", problem=why)
        self._runtime.faults["tools"], self._failed_at = why, monotonic()

    def _fork(self, role: ProcessRole) -> ChildProcess:
        assert self._server
        self.children.add(child := ChildProcess(self._server, self._on_notification))
        self._configure(child, role)
        return child

    def _configure(self, child: ChildProcess, role: ProcessRole) -> None:
        child.role = role
        child.tell("configure", role)
        child.ping()

    def _grow(self) -> None:
        """Fork for waiting callers, a few at a time, since a process that comes free meanwhile serves as well."""
        assert self._setup
        if len(self._starting) >= min(len(self._waiting), _STARTING_AT_ONCE):
            return
        if not (self._server and self._server.alive):
            self._wake_all()
            return
        alone = [child for child in self.children if child.role is ProcessRole.ALONE and child.usable]
        if len(alone) < 2 * self._setup.slots + 2:
            self._starting.add(self._fork(ProcessRole.ALONE))
        elif overdue := [child for child in alone if child.requests and not child.holders]:
            min(overdue, key=lambda child: child.used_at).kill("was ended to make room for other calls")

    def _wake_all(self) -> None:
        while self._waiting:
            if not (waiter := self._waiting.pop()).done():
                waiter.set_result(None)

    def _offer(self, child: ChildProcess) -> None:
        if child.usable and not (child.retired or child.requests or child.holders):
            child.used_at = monotonic()
            while self._waiting:
                if not (waiter := self._waiting.pop()).done():
                    child.holders += 1
                    waiter.set_result(child)
                    return
            self._idle.append(child)

    def _on_notification(self, child: ChildProcess, what: str, value: Any) -> None:
        if what == "publish":
            self._runtime.bus.tell(*value)
        elif what == "pong" and child in self._starting:
            self._starting.remove(child)
            self._runtime.faults.pop("tools", None)
            self._offer(child)
            self._grow()
        elif what == "spent" and not child.retired:
            logger.error("process_replaced", problem="Code that never returned holds most of a process's threads.")
            child.retired = True
        elif what == "idle" and child in self._idle:
            self._idle.remove(child)
            child.retired = True
        elif what == "lost":
            child.retired = True
        elif what == "ended":
            self._on_ended(child, value)

    def _on_ended(self, child: ChildProcess, requests: list[ChildRequest]) -> None:
        self.children.discard(child)
        if interrupted := [each for each in requests if isinstance(each.error, ProcessEnded)]:
            _LOST.inc()
            logger.warning("process_lost", how=child.ending, tools=sorted({each.tool for each in interrupted} - {""}))
        if len(interrupted) == 1 and not interrupted[0].shared:
            self.isolated_tools.add(interrupted[0].tool)
        if child in self._starting:
            self._starting.remove(child)
            if not child.pid and self._server and self._server.alive:
                self._fail(f"A process for tools {child.ending}.")
