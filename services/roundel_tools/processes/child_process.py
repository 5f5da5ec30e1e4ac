"""One child process, as its worker sees it: its open requests, and whether it still answers."""

import asyncio
import mmap
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from math import inf
from pathlib import Path
from time import monotonic
from typing import Any

from roundel_contracts.problems import Problem, Refused
from roundel_tools.child.channel import ChildChannel, ProcessRole
from roundel_tools.child.fork_server import ForkServer, kill_with_descendants
from roundel_tools.pipeline.executor import ToolExecution

TICK_SECONDS = 0.25
"""Silence is counted in ticks, so a worker that was itself held up does not take it for the child's."""

_SLOW_TICKS = 2
_STALLED_TICKS = 4
_HOPELESS_TICKS = 20
_GRACE_SECONDS = 2
_REPORT_SECONDS = 1


class ProcessEnded(Exception):
    """Its text completes "The process …"."""


class ChildRequest(ToolExecution):
    """A request that has yet to be answered. Its `error` is `ProcessEnded` if it never will be."""

    def __init__(self, number: int, tool: str, *, writes: bool) -> None:
        super().__init__()
        self.number, self.tool, self.writes = number, tool, writes
        self.overdue = False
        self.shared = False
        """True if its process ended, or stalled, with other requests open."""
        self.unwanted_from = inf
        """When nobody waits for it any more, and it has had a moment to stop, on the monotonic clock."""

    def give_up(self, after_seconds: float = _GRACE_SECONDS) -> None:
        self.unwanted_from = min(self.unwanted_from, monotonic() + after_seconds)

    def cancel(self) -> None:
        self.give_up()
        super().cancel()


class ChildProcess:
    def __init__(
        self, server: ForkServer, notify: Callable[["ChildProcess", str, Any], None], more: Sequence[socket.socket] = ()
    ) -> None:
        """`notify` is given whatever the child says unasked, and `ended`."""
        self.pid = 0
        self.role = ProcessRole.ALONE
        self.requests: dict[int, ChildRequest] = {}
        self.holders = 0
        """The calls that it has admitted, and that have more to ask of it."""
        self.retired = False
        """It is given nothing new, and is ended once nobody needs it."""
        self.ending: str | None = None
        self.used_at = monotonic()
        self.stalls = 0
        self._notify = notify
        self._numbers = count(1)
        self._silent_ticks = 0
        self._last_before_ping: int | None = None
        self._was_busy = False
        self._killed_for: str | None = None
        self._heard: asyncio.Future[None] | None = None
        self._bytes_at_start = 0
        ours, theirs = socket.socketpair()
        self.channel = ChildChannel(ours, self._take, self._lost)
        server.fork(self, [theirs, *more])

    @property
    def usable(self) -> bool:
        return not (self.ending or self._killed_for)

    @property
    def is_stalled(self) -> bool:
        return self._silent_ticks >= _STALLED_TICKS

    def ask(self, method: str, *arguments: object, tool: str = "", writes: bool = False) -> ChildRequest:
        request = ChildRequest(next(self._numbers), tool, writes=writes)
        self.requests[request.number] = request
        self.channel.send(request.number, method, *arguments)
        return request

    def tell(self, method: str, *arguments: object) -> None:
        self.channel.send(0, method, *arguments)

    def ping(self) -> None:
        if self._last_before_ping is None:
            self._last_before_ping = max(self.requests, default=0)
            self.tell("ping")

    async def outwait(self, request: ChildRequest, seconds: float) -> bool:
        """Whether a request has ended in time. If another may have held this process up, its time begins anew, once."""
        stalls = self.stalls
        if await request.wait(seconds):
            return True
        request.overdue = True
        if self.role is ProcessRole.ALONE or (len(self.requests) == 1 and self.stalls == stalls):
            return False
        self.ping()
        while self._last_before_ping is not None and not request.ended and len(self.requests) > 1:
            self._heard = self._heard or asyncio.get_running_loop().create_future()
            await asyncio.wait([self._heard], timeout=TICK_SECONDS)
        return request.ended or (self.stalls != stalls and not self.is_stalled and await request.wait(seconds))

    def tick(self, most_bytes: int) -> None:
        """Ends the process if it has stopped answering, has grown too large, or runs only what nobody wants."""
        requests, now = self.requests.values(), monotonic()
        wanted = [each for each in requests if each.unwanted_from > now]
        if self._last_before_ping is not None:
            self._silent_ticks += 1
            self.stalls += self._silent_ticks == _SLOW_TICKS
        elif self._was_busy and requests:
            self.ping()
        self._was_busy = bool(requests)
        self.channel.flush()
        if self.role is not ProcessRole.STATE and self.role is not ProcessRole.WORKFLOWS:
            self.retired |= len(wanted) < len(requests) or (self.is_stalled and self.role is not ProcessRole.ALONE)
        if self._killed_for:
            self.kill(self._killed_for)  # Its id was not known yet.
        elif self.retired and not wanted and not self.holders:
            self.kill("was no longer needed")
        elif self._silent_ticks >= _HOPELESS_TICKS and self._holds_up_others():
            self.kill("stopped answering, and was ended")
        elif (requests or self.role is not ProcessRole.ALONE) and self._grown_by() > most_bytes:
            self.kill(f"took over {most_bytes >> 20} MiB more memory (ROUNDEL_TOOL_MEMORY_MB), and was ended")

    def kill(self, why: str) -> None:
        self._killed_for = self._killed_for or why
        if self.pid and not self.ending:
            kill_with_descendants(self.pid)

    def let_go(self) -> None:
        """It has become a fork server, and ends with its own socket."""
        self.ending = "became a fork server"
        self.channel.close()

    def ended(self, how: str) -> None:
        if self.ending:
            return
        self.ending = self._killed_for or how
        self.channel.close()
        requests, self.requests = self.requests, {}
        for request in requests.values():
            request.shared = len(requests) > 1
            request.stop(None, ProcessEnded(self.ending))
        self._notify(self, "ended", list(requests.values()))

    def _holds_up_others(self) -> bool:
        """State and writes are given up only once a call that may be the cause has had all its time."""
        requests = self.requests.values()
        if self.role is ProcessRole.ALONE or (
            self.role is not ProcessRole.STATE and not any(each.writes for each in requests)
        ):
            return len(requests) > 1 or (self.role is ProcessRole.WORKFLOWS and any(each.overdue for each in requests))
        suspects = [each for each in requests if each.number <= (self._last_before_ping or 0)]
        return not suspects or any(each.overdue or each.ended for each in suspects)

    def _grown_by(self) -> int:
        with suppress(OSError):
            resident = int(Path(f"/proc/{self.pid}/statm").read_bytes().split()[1]) * mmap.PAGESIZE
            self._bytes_at_start = self._bytes_at_start or resident
            return resident - self._bytes_at_start
        return 0

    def _take(self, number: int, value: Any, error: Any) -> None:
        if not number:
            if value == "pong":
                self._silent_ticks, self._last_before_ping = 0, None
                if self._heard:
                    self._heard.set_result(None)
                    self._heard = None
                self._grown_by()
            self._notify(self, value, error)
        elif request := self.requests.pop(number, None):
            request.stop(value, Refused.of(error) if isinstance(error, Problem) else error)

    def _lost(self) -> None:
        """Its fork server says how it ended, unless that has gone too, or the child only closed its socket."""

        def give_up() -> None:
            self.kill("closed its connection to the worker")
            self.ended("")

        self._notify(self, "lost", None)
        asyncio.get_running_loop().call_later(_REPORT_SECONDS, give_up)
