"""The event loop of the async tools, and spares for while a tool blocks it."""

import asyncio
from collections.abc import Callable
from threading import Thread

import structlog
import uvloop

MAX_LOOPS = 8

_ANSWER_SECONDS = 1.0

logger = structlog.get_logger()


class EventLoops:
    """The event loops on which async tools run. Call its methods only from the service's own loop."""

    def __init__(self, on_spent: Callable[[], None] | None = None) -> None:
        self._on_spent = on_spent
        self._all: list[asyncio.AbstractEventLoop] = []
        self._blocked: set[asyncio.AbstractEventLoop] = set()
        self._checking = self._closed = False
        self.current = self._add()
        """The oldest that is not blocked, since the clients that tools keep belong to the loop that made them."""

    def check(self) -> None:
        """A call has outrun its time. If that is because the loop is blocked, later calls get another."""
        if self._checking or self.current in self._blocked:
            return
        home, loop, self._checking = asyncio.get_running_loop(), self.current, True

        def silent() -> None:
            logger.error("async_tools_blocked", problem="An async tool blocks its loop. Make it a plain function.")
            self._checking = False
            self._blocked.add(loop)
            self._choose()

        def answered() -> None:
            timer.cancel()
            self._checking &= loop in self._blocked
            self._blocked.discard(loop)
            self._choose()

        timer = home.call_later(_ANSWER_SECONDS, silent)
        loop.call_soon_threadsafe(home.call_soon_threadsafe, answered)

    def close(self) -> None:
        self._closed = True
        for loop in self._all:
            loop.call_soon_threadsafe(loop.stop)

    def _choose(self) -> None:
        if free := [loop for loop in self._all if loop not in self._blocked]:
            self.current = free[0]
        elif len(self._all) < MAX_LOOPS:
            self.current = self._add()
        if self._on_spent and len(self._blocked) >= MAX_LOOPS - 1:
            self._on_spent()

    def _add(self) -> asyncio.AbstractEventLoop:
        self._all.append(loop := uvloop.new_event_loop())
        Thread(target=self._run, args=(loop,), name="roundel-async-tools", daemon=True).start()
        return loop

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        while not self._closed:
            try:
                loop.run_forever()
            except (SystemExit, KeyboardInterrupt):  # In a task that a tool started. Whoever awaits it gets it too.
                continue
