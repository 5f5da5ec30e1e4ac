"""Background tasks whose failures are logged, and retries while Postgres or NATS is unavailable."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Collection, Coroutine
from typing import Any, TypeVar

import structlog

from roundel_contracts.problems import Refused
from roundel_values.backoff import Backoff

T = TypeVar("T")

_REDELIVERY = Backoff(1, 600)

logger = structlog.get_logger()


class Tasks:
    """A set of background tasks, referenced until they end so that none is garbage collected."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Start a task. `Refused` is not logged, since callers start such a task again if it is still needed."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def finish(self, seconds: float) -> None:
        await finish(self._running, seconds)

    def _finished(self, task: "asyncio.Task[Any]") -> None:
        self._running.discard(task)
        log_failure(task)


def log_failure(task: "asyncio.Task[Any]") -> None:
    if not task.cancelled() and (error := task.exception()) and not isinstance(error, Refused):
        logger.error("task_failed", exc_info=error)


async def finish(tasks: Collection["asyncio.Task[Any]"], seconds: float) -> None:
    """Wait up to `seconds` for the tasks, and then cancel those that are left."""
    if tasks and seconds:
        await asyncio.wait(tasks, timeout=seconds)
    for task in list(tasks):
        task.cancel()


def redelivery_seconds(failures: int, retry_after: int = 0) -> float:
    """Seconds until a delivery is tried again: from one, doubling, with jitter, and no fewer than were asked for."""
    return max(_REDELIVERY.delay(failures - 1) * random.uniform(0.75, 1), min(retry_after, _REDELIVERY.longest))


async def retry_while_unavailable(attempt: Callable[[], Awaitable[T]]) -> T:
    """Retry `attempt` with backoff while it is refused with 429 or 503. For work whose result must not be dropped."""
    delays = Backoff(0.05, 1).delays()
    while True:
        try:
            return await attempt()
        except Refused as refused:
            if refused.status not in (429, 503):
                raise
        await asyncio.sleep(next(delays))
