"""Runs users' functions away from the service's own loop, so that one that blocks holds up no heartbeat."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Thread
from time import monotonic
from typing import Any


class TooLate(Exception):
    """The start-by time passed before the function was called, so it was not."""


@dataclass(frozen=True, slots=True)
class Raised:
    """Carried as a value, since `SystemExit` and the like would stop a loop that they passed through."""

    error: BaseException


class Executor:
    """Each sync function gets a thread. Async ones share a loop of their own."""

    def __init__(self, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, "roundel-tool")
        self._loop = asyncio.new_event_loop()
        Thread(target=self._loop.run_forever, name="roundel-async-tools", daemon=True).start()

    def start(self, function: Callable[..., Any], arguments: dict[str, Any], start_by: float) -> "asyncio.Future[Any]":
        """Gives the result or `Raised`. Cancelling it cancels an async function; a sync one runs on."""

        def call() -> Any:
            try:
                if monotonic() > start_by:
                    raise TooLate
                result = function(**arguments)
                if inspect.iscoroutine(result):  # From an async function behind a sync decorator.
                    return asyncio.run_coroutine_threadsafe(guarded(result), self._loop).result()
                return result
            except BaseException as error:
                return Raised(error)

        async def call_async() -> Any:
            return Raised(TooLate()) if monotonic() > start_by else await guarded(function(**arguments))

        async def guarded(coroutine: Any) -> Any:
            try:
                return await coroutine
            except BaseException as error:
                return Raised(error)

        if inspect.iscoroutinefunction(function):
            return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call_async(), self._loop))
        return asyncio.wrap_future(self._threads.submit(call))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._loop.call_soon_threadsafe(self._loop.stop)
