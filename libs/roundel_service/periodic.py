"""Background jobs that repeat for as long as a service runs."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import structlog
from prometheus_client import Counter

from roundel_contracts.problems import Refused

PeriodicJob = Callable[[], Awaitable[object]]

_FAULTS = Counter("roundel_chore_faults", "Failures of background work that waiting will not mend", ["chore"])

logger = structlog.get_logger()


@asynccontextmanager
async def periodically(*jobs: tuple[float, PeriodicJob]) -> AsyncIterator[None]:
    """Run each job now, and again that many seconds after it ends. A failure is logged, and the job goes on."""
    tasks = [asyncio.create_task(_repeat(seconds, job)) for seconds, job in jobs]
    try:
        yield
    finally:
        while tasks:  # Again and again: a library's own `wait_for` can swallow one cancellation.
            for task in tasks:
                task.cancel()
            tasks = list((await asyncio.wait(tasks, timeout=0.1))[1])


async def _repeat(seconds: float, job: PeriodicJob) -> None:
    waiting = False
    while True:
        try:
            await job()
            waiting = False
        except Refused as refused:
            if not waiting:
                logger.warning("chore_waiting", chore=job.__qualname__, error=str(refused))
            waiting = True
        except Exception:
            _FAULTS.labels(job.__qualname__).inc()
            logger.exception("chore_failed", chore=job.__qualname__)
        await asyncio.sleep(seconds)
