from contextlib import asynccontextmanager

from roundel_contracts.events import Event
from roundel_contracts.events.run import StepSucceeded
from roundel_contracts.records import Head
from roundel_service.clock import now
from roundel_store.database import Database
from roundel_store.log import Log, Stream
from roundel_store.migrator import migrate


@asynccontextmanager
async def opened(url):
    """Open the log, as one process would."""
    log = Log(Database(url))
    await log.database.open()
    try:
        await migrate(log.database, {})
        await log.open()
        yield log
    finally:
        log.close()
        log.database.close()


async def append(log, stream, *outputs, head=None, step="", **options):
    events = [Event(StepSucceeded(output=output), step, "ada", time=now()) for output in outputs]
    return await log.append(Stream("default", stream), head or Head(), events, **options)


async def outputs(log, stream):
    return [record.event().data.output async for page in log.pages(stream) for record in page]
