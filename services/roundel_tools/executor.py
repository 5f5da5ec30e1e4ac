"""Runs users' functions away from the service's own loop, so that one that blocks holds up no heartbeat."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from threading import Semaphore
from time import monotonic
from typing import Any

import structlog

from roundel_tools.event_loops import EventLoops

logger = structlog.get_logger()


class NotStarted(Exception):
    """The function was not called, and will not be."""


class TooLate(NotStarted):
    """The start-by time had passed."""


class Execution:
    """One call of a function. Whatever it raises is kept as `error`, `SystemExit` too, and stops no loop."""

    def __init__(self, function: Callable[..., Any], arguments: dict[str, Any], start_by: float) -> None:
        self.ended = False
        self.result: Any = None
        self.error: BaseException | None = None
        self._function, self._arguments, self._start_by = function, arguments, start_by
        self._home = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None
        self._task: asyncio.Task[None] | None = None
        self._stopped = False
        self._on_stop: Callable[[], None] | None = None

    async def wait(self, seconds: float) -> bool:
        """Whether it has ended within so many seconds."""
        if not self.ended:
            self._waiter = self._home.create_future()
            timer = self._home.call_later(seconds, self._wake)
            await self._waiter
            timer.cancel()
        return self.ended

    def once_stopped(self, callback: Callable[[], None]) -> None:
        """When the function is really no longer running, which `cancel` does not wait for."""
        self._on_stop = callback
        if self._stopped:
            callback()

    def forbid(self) -> None:
        """If it has not begun, it will not."""
        self._start_by = 0

    def refuse(self, why: str) -> None:
        self._stop(None, NotStarted(why))

    def cancel(self) -> None:
        """It counts as ended. An async function is cancelled; a sync one runs on, unheard."""
        self.forbid()
        if self._task:
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)
        self._end(None, asyncio.CancelledError())

    def run_here(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            result, error = self._call(), None
            if inspect.iscoroutine(result):  # From an async function behind a sync decorator.
                loop.call_soon_threadsafe(self.run_as_task, result)
                return
        except BaseException as raised:
            result, error = None, raised
        self._home.call_soon_threadsafe(self._stop, result, error)

    def run_as_task(self, coroutine: Coroutine[Any, Any, Any] | None = None) -> None:
        self._task = asyncio.create_task(self._await(coroutine))

    async def _await(self, coroutine: Coroutine[Any, Any, Any] | None) -> None:
        try:
            result, error = await (coroutine or self._call()), None
        except BaseException as raised:
            result, error = None, raised
        self._home.call_soon_threadsafe(self._stop, result, error)

    def _call(self) -> Any:
        if monotonic() > self._start_by:
            raise TooLate("The worker was too busy to begin the call in time.")
        return self._function(**self._arguments)

    def _stop(self, result: Any, error: BaseException | None) -> None:
        self._stopped = True
        self._end(result, error)
        if self._on_stop:
            self._on_stop()

    def _end(self, result: Any, error: BaseException | None) -> None:
        if not self.ended:
            self.ended, self.result, self.error = True, result, error
            self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class ToolExecutor:
    """Each sync function gets a thread. Async ones share a loop of their own."""

    def __init__(self, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, "roundel-tool")
        self._free = Semaphore(threads)
        self._due: list[tuple[Execution, Context]] = []
        self.loops = EventLoops()

    def start(self, function: Callable[..., Any], arguments: dict[str, Any], start_by: float) -> Execution:
        """`start_by` is on the monotonic clock, and is checked in the function's own thread, just before the call."""
        execution = Execution(function, arguments, start_by)
        if inspect.iscoroutinefunction(function):
            if not self._due:
                asyncio.get_running_loop().call_soon(self._hand_over)
            self._due.append((execution, copy_context()))
        elif self._free.acquire(blocking=False):
            submitted = self._threads.submit(copy_context().run, execution.run_here, self.loops.current)
            submitted.add_done_callback(lambda _: self._free.release())
        else:
            logger.error("threads_exhausted")
            execution.refuse("Tools that never returned hold all the worker's threads. Mend them, and restart it.")
        return execution

    def _hand_over(self) -> None:
        """All that fell due in one turn of the service's loop, so that the other thread wakes once for them."""
        due, self._due = self._due, []
        self.loops.current.call_soon_threadsafe(lambda: [context.run(each.run_as_task) for each, context in due])

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self.loops.close()
