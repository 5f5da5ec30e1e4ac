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
"""The interval of `tick`. Silence is counted in ticks, so a worker that stalls does not blame its child."""

_SLOW_TICKS = 2
_STALLED_TICKS = 4
_KILL_TICKS = 20
_GRACE_SECONDS = 2
_REPORT_SECONDS = 1


class ProcessEnded(Exception):
    """A child ended before it answered. The message completes "The process …"."""


class ChildRequest(ToolExecution):
    """A request to a child. Its `error` is `ProcessEnded` if it will never be answered."""

    def __init__(self, number: int, tool: str, *, writes: bool) -> None:
        super().__init__()
        self.number, self.tool, self.writes = number, tool, writes
        self.overdue = False
        self.shared = False
        """True if its process ended, or stalled, with other requests open."""
        self.unwanted_from = inf
        """The monotonic time from which nobody waits for the request, and it has had a moment to stop."""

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
        """The number of calls that this process has admitted, and that have more to ask of it."""
        self.retired = False
        """True if the process gets no new work, and is to be killed once nobody needs it."""
        self.ending: str | None = None
        self.used_at = monotonic()
        self.stalls = 0
        self._notify = notify
        self._numbers = count(1)
        self._silent_ticks = 0
        self._last_before_ping: int | None = None
        self._was_busy = False
        self._killed_for: str | None = None
        self._pong: asyncio.Future[None] | None = None
        self._bytes_at_start = 0
        ours, theirs = socket.socketpair()
        self.channel = ChildChannel(ours, self._on_message, self._on_disconnect)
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

    async def wait_for(self, request: ChildRequest, seconds: float) -> bool:
        """Wait for a request, and return whether it ended.

        The timeout restarts once if another request stalled the child.
        """
        stalls = self.stalls
        if await request.wait(seconds):
            return True
        request.overdue = True
        if self.role is ProcessRole.ALONE or (len(self.requests) == 1 and self.stalls == stalls):
            return False
        self.ping()
        while self._last_before_ping is not None and not request.ended and len(self.requests) > 1:
            self._pong = self._pong or asyncio.get_running_loop().create_future()
            await asyncio.wait([self._pong], timeout=TICK_SECONDS)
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
        elif self._silent_ticks >= _KILL_TICKS and self._holds_up_others():
            self.kill("stopped answering, and was ended")
        elif (requests or self.role is not ProcessRole.ALONE) and self._grown_by() > most_bytes:
            self.kill(f"took over {most_bytes >> 20} MiB more memory (ROUNDEL_TOOL_MEMORY_MB), and was ended")

    def kill(self, why: str) -> None:
        self._killed_for = self._killed_for or why
        if self.pid and not self.ending:
            kill_with_descendants(self.pid)

    def detach(self) -> None:
        """Stop tracking a child that has become a fork server, which ends when its own socket closes."""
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
        """Whether to kill a silent child.

        State and writes are given up only once a suspect call has had all its time.
        """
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

    def _on_message(self, number: int, value: Any, error: Any) -> None:
        if not number:
            if value == "pong":
                self._silent_ticks, self._last_before_ping = 0, None
                if self._pong:
                    self._pong.set_result(None)
                    self._pong = None
                self._grown_by()
            self._notify(self, value, error)
        elif request := self.requests.pop(number, None):
            request.stop(value, Refused.of(error) if isinstance(error, Problem) else error)

    def _on_disconnect(self) -> None:
        """Handle a closed socket. The fork server reports how the child ended; if no report comes, kill the child."""

        def give_up() -> None:
            self.kill("closed its connection to the worker")
            self.ended("")

        self._notify(self, "lost", None)
        asyncio.get_running_loop().call_later(_REPORT_SECONDS, give_up)
