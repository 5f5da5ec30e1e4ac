"""The event loop of one workflow. It has no IO and no clock, so the same endings always lead to the same steps."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextvars import Context, ContextVar, copy_context
from functools import partial
from itertools import count
from typing import Any, NamedTuple


class Branch(NamedTuple):
    """A task of a workflow."""

    number: int
    began: int
    """How many steps had ended when the task was created."""


BRANCHES: ContextVar[tuple[Branch, ...]] = ContextVar("branches", default=())
"""The current task, after those that led to it."""
MADE_AT: ContextVar[str | None] = ContextVar("made_at", default=None)
"""The line of the user's code that led to the current task. A framework's own tasks have no other."""
IN_A_GRAPH: ContextVar[bool] = ContextVar("in_a_graph", default=False)
"""True inside LangGraph, which runs sync edges in the default executor and adds jitter to its retries."""


class _Task(asyncio.Task[Any]):
    """A task that hashes to its number, so that sets of tasks, as from `asyncio.wait`, have a stable order."""

    def __init__(self, number: int, coroutine: Any, **options: Any) -> None:
        self._number = number
        super().__init__(coroutine, **options)

    def __hash__(self) -> int:
        return self._number


class InlineExecutor(Executor):
    """An executor that makes a framework run sync callbacks as the workflow's code, and not in threads."""


class WorkflowLoop(asyncio.AbstractEventLoop):
    """An event loop on which `asyncio.sleep` and `asyncio.timeout` become durable timers, through `start_timer`."""

    runs_a_workflow = True
    """Tells a tool that writes to refuse a direct call. `roundel.tools` cannot import this class."""

    def __init__(self, start_timer: Callable[[float], "asyncio.Future[Any]"], where: Callable[[], str]) -> None:
        self.now = 0.0
        self.endings = 0
        self.stopped = False
        self.tasks: dict[asyncio.Task[Any], None] = {}
        """The tasks that are running, and those with an exception that nobody has retrieved."""
        self._start_timer, self._where = start_timer, where
        self._ready: deque[asyncio.Handle] = deque()
        self._timers: dict[int, asyncio.Future[Any]] = {}
        self._numbers: Iterator[int] = count()

    def run_until_idle(self) -> None:
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        try:
            while self._ready and not self.stopped:
                if not (handle := self._ready.popleft()).cancelled():
                    handle._run()
        finally:
            asyncio._set_running_loop(outer)

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> asyncio.Handle:  # type: ignore[override]
        self._ready.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    def call_soon_threadsafe(self, callback: Any, *args: Any, context: Context | None = None) -> asyncio.Handle:  # type: ignore[override]
        if asyncio._get_running_loop() is not self:
            raise NotImplementedError("A tool or a node cannot hand work to its workflow's code.")
        return self.call_soon(callback, *args, context=context)

    def call_later(  # type: ignore[override]
        self, delay: float, callback: Any, *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        handle = asyncio.TimerHandle(self.now + delay, callback, args, self, context)

        def fire(timer: "asyncio.Future[Any]") -> None:
            del self._timers[id(handle)]
            self._ready += [] if timer.cancelled() else [handle]

        self._timers[id(handle)] = self._start_timer(max(round(delay, 3), 0))
        self._timers[id(handle)].add_done_callback(fire)
        return handle

    def call_at(self, when: float, callback: Any, *args: Any, context: Context | None = None) -> asyncio.TimerHandle:  # type: ignore[override]
        return self.call_later(when - self.now, callback, *args, context=context)

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        if timer := self._timers.get(id(handle)):
            timer.cancel()

    def create_task(self, coro: Any, *, name: str | None = None, context: Context | None = None, **_: Any) -> Any:
        branch, context = Branch(next(self._numbers), self.endings), context or copy_context()
        context.run(BRANCHES.set, (*BRANCHES.get(), branch))
        context.run(MADE_AT.set, self._where())
        task = _Task(branch.number, coro, loop=self, name=name, context=context)
        self.tasks[task] = None
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        if not has_unseen_error(task):
            del self.tasks[task]

    def create_future(self) -> "asyncio.Future[Any]":
        return asyncio.Future(loop=self)

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> "asyncio.Future[Any]":  # type: ignore[override]
        if not (isinstance(executor, InlineExecutor) or IN_A_GRAPH.get()):
            raise NotImplementedError(f"{_name_of(func)} wants a thread.")
        (done := self.create_future()).set_result(func(*args))
        return done

    def get_task_factory(self) -> None:
        return None

    def time(self) -> float:
        return self.now

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """Do nothing: an exception that nobody retrieved is reported when the workflow ends."""


def _name_of(function: Any) -> str:
    """The name of the function that `asyncio.to_thread` has wrapped."""
    while isinstance(function, partial):
        function = function.args[0] if isinstance(getattr(function.func, "__self__", None), Context) else function.func
    return str(getattr(function, "__qualname__", function)).partition(".<locals>")[0]


def has_unseen_error(task: "asyncio.Task[Any]") -> bool:
    """True if the task raised and nobody has retrieved the exception. `task.exception()` would count as that."""
    return bool(getattr(task, "_log_traceback", False))
