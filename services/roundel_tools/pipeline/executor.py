"""Runs tools' functions away from the service's own loop, so that one that blocks holds up no heartbeat."""

import asyncio
import ctypes
import inspect
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.thread import _worker
from contextvars import Context, copy_context
from functools import cached_property
from threading import Thread
from time import monotonic
from typing import Any

import structlog
import uvloop

MAX_LOOPS = 8

_ANSWER_SECONDS = 1.0
_GRACE_SECONDS = 2
_IDLE_CODE = _worker.__code__
"""The code that an idle thread of any `ThreadPoolExecutor` is in."""
_PENDING = object()
"""Stands for the result of a sync function that returned a coroutine, which has yet to be awaited."""

logger = structlog.get_logger()


class EventLoops:
    """The event loop of async tools, with spares for while a tool blocks it. Use it only from the service's loop."""

    def __init__(self, on_exhausted: Callable[[], None] | None = None) -> None:
        self._on_exhausted = on_exhausted
        self._all: list[asyncio.AbstractEventLoop] = []
        self._blocked: set[asyncio.AbstractEventLoop] = set()
        self._checking = self._closed = False
        self.current = self._add()
        """The oldest loop that is not blocked, since the clients that tools keep belong to the loop that made them."""

    def check(self) -> None:
        """After a timeout, check whether the current loop is blocked. If so, later calls get another."""
        if self._checking or self.current in self._blocked:
            return
        caller_loop, loop, self._checking = asyncio.get_running_loop(), self.current, True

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

        timer = caller_loop.call_later(_ANSWER_SECONDS, silent)
        loop.call_soon_threadsafe(caller_loop.call_soon_threadsafe, answered)

    def close(self) -> None:
        self._closed = True
        for loop in self._all:
            loop.call_soon_threadsafe(loop.stop)

    def _choose(self) -> None:
        if free := [loop for loop in self._all if loop not in self._blocked]:
            self.current = free[0]
        elif len(self._all) < MAX_LOOPS:
            self.current = self._add()
        if self._on_exhausted and len(self._blocked) >= MAX_LOOPS - 1:
            self._on_exhausted()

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


class CallNotStarted(Exception):
    """The function was not called, and will not be."""


class StartDeadlinePassed(CallNotStarted):
    """The function was not called, because its `start_by` time had passed."""


class ExitCalled(BaseException):
    """Raised in place of `os._exit` in a process that must live on. The message completes "The process …"."""


class TimeLimitExceeded(BaseException):
    """Raised inside Python code that is still running after its timeout."""


class ToolExecution:
    """A running function. Whatever it raises is kept as `error`, `SystemExit` too, and stops no event loop."""

    def __init__(self) -> None:
        self.ended = False
        self.stopped = False
        """True once the function has really stopped running, which `cancel` does not wait for."""
        self.result: Any = None
        self.error: BaseException | None = None
        self._caller_loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None
        self._on_stop: list[Callable[[], None]] = []

    async def wait(self, seconds: float) -> bool:
        """Wait up to `seconds`, and return whether the execution has ended."""
        if not self.ended:
            self._waiter = self._caller_loop.create_future()
            timer = self._caller_loop.call_later(seconds, self._wake)
            await self._waiter
            timer.cancel()
        return self.ended

    def once_stopped(self, callback: Callable[[], None]) -> None:
        if self.stopped:
            callback()
        else:
            self._on_stop.append(callback)

    def forbid(self) -> None:
        """Keep the function from starting, if it has not started yet."""

    def cancel(self) -> None:
        """Mark the execution as ended, with `CancelledError`."""
        self._end(None, asyncio.CancelledError())

    def stop(self, result: Any, error: BaseException | None) -> None:
        self.stopped = True
        self._end(result, error)
        while self._on_stop:
            self._on_stop.pop()()

    def _end(self, result: Any, error: BaseException | None) -> None:
        if not self.ended:
            self.ended, self.result, self.error = True, result, error
            self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class _FunctionCall(ToolExecution):
    def __init__(self, function: Callable[..., Any], arguments: dict[str, Any], start_by: float, stop: bool) -> None:
        super().__init__()
        self._function, self._arguments, self._start_by, self._interrupts = function, arguments, start_by, stop
        self._task: asyncio.Task[None] | None = None
        self._thread = 0
        self._lock = threading.Lock()

    def forbid(self) -> None:
        self._start_by = 0

    def cancel(self) -> None:
        """Cancel an async function. A sync one runs on, and its result is ignored."""
        self.forbid()
        if self._task:
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)
        if self._interrupts:
            self._caller_loop.call_later(_GRACE_SECONDS, self._interrupt)
        super().cancel()

    def run_here(self, executor: "ToolExecutor") -> None:
        try:
            try:
                self._thread = threading.get_ident()
                result, error = self._call(), None
            finally:
                with self._lock:
                    self._thread = 0
            if inspect.iscoroutine(result):  # From an async function behind a sync decorator.
                self._caller_loop.call_soon_threadsafe(executor.run_async, self, result)
                result = _PENDING
        except BaseException as raised:
            result, error = None, raised
        self._caller_loop.call_soon_threadsafe(executor.thread_ended, self, result, error)

    def run_as_task(self, coroutine: Coroutine[Any, Any, Any] | None) -> None:
        self._task = asyncio.create_task(self._await(coroutine))

    async def _await(self, coroutine: Coroutine[Any, Any, Any] | None) -> None:
        try:
            self._thread = threading.get_ident()
            result, error = await (coroutine or self._call()), None
        except BaseException as raised:
            result, error = None, raised
        self._thread = 0
        if asyncio.get_running_loop() is self._caller_loop:
            self.stop(result, error)
        else:
            self._caller_loop.call_soon_threadsafe(self.stop, result, error)

    def _call(self) -> Any:
        if monotonic() > self._start_by:
            raise StartDeadlinePassed("The worker was too busy to begin the call in time.")
        return self._function(**self._arguments)

    def _interrupt(self) -> None:
        """Raise `TimeLimitExceeded` in the function's thread, since an endless loop would slow its whole process."""
        with self._lock:
            if self._thread and (not self._task or asyncio.current_task(self._task.get_loop()) is self._task):
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(self._thread), ctypes.py_object(TimeLimitExceeded)
                )


class ToolExecutor:
    """Runs each sync function in a thread, and async ones on a shared event loop of their own."""

    def __init__(self, threads: int, on_exhausted: Callable[[], None] | None = None) -> None:
        """`on_exhausted` asks for a new process, when stuck functions hold most of its threads or loops."""
        self.runs_async_here = False
        """True to run async functions on the caller's own loop, which is quicker."""
        self._threads = ThreadPoolExecutor(threads, "roundel-tool")
        self._max_threads, self._busy = threads, 0
        self._on_exhausted = on_exhausted
        self._due: list[tuple[_FunctionCall, Coroutine[Any, Any, Any] | None, Context]] = []

    @cached_property
    def loops(self) -> EventLoops:
        return EventLoops(self._on_exhausted)

    def start(self, function: Callable[..., Any], arguments: dict[str, Any], start_by: float) -> ToolExecution:
        """`start_by` is on the monotonic clock, and is checked in the function's own thread, just before the call."""
        execution = _FunctionCall(function, arguments, start_by, self._on_exhausted is not None)
        if inspect.iscoroutinefunction(function):
            self.run_async(execution, None)
        elif self._busy < self._max_threads:
            self._busy += 1
            self._threads.submit(copy_context().run, execution.run_here, self)
            if self._on_exhausted and self._busy > self._max_threads * 2 // 3:
                self._on_exhausted()
        else:
            logger.error("threads_exhausted")
            execution.stop(
                None, CallNotStarted("Functions that have not returned hold all the threads of its process.")
            )
        return execution

    def run_async(self, execution: _FunctionCall, coroutine: Coroutine[Any, Any, Any] | None) -> None:
        if self.runs_async_here:
            execution.run_as_task(coroutine)
            return
        if not self._due:
            asyncio.get_running_loop().call_soon(self._start_due_calls)
        self._due.append((execution, coroutine, copy_context()))

    def thread_ended(self, execution: ToolExecution, result: Any, error: BaseException | None) -> None:
        self._busy -= 1
        if result is not _PENDING:
            execution.stop(result, error)

    def has_work_left_behind(self) -> bool:
        """Whether threads or tasks that functions started are still running. Call this while no function is."""
        idle = {id for id, frame in sys._current_frames().items() if frame.f_code is _IDLE_CODE}
        others = [it for it in threading.enumerate() if it.ident not in {*idle, threading.get_ident()}]
        threads = [it for it in others if not it.name.startswith("roundel-")]
        return bool(threads or ("loops" in vars(self) and asyncio.all_tasks(self.loops.current)))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        if "loops" in vars(self):
            self.loops.close()

    def _start_due_calls(self) -> None:
        """Start all the async calls of one turn of the service's loop together, so that the other thread wakes once."""
        due, self._due = self._due, []
        self.loops.current.call_soon_threadsafe(lambda: [context.run(it.run_as_task, own) for it, own, context in due])
