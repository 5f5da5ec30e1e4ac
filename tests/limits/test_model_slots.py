"""One process's turns at a model, and what they cost."""

import asyncio
from types import SimpleNamespace

import pytest

from roundel_contracts.configuration import Configuration
from roundel_contracts.problems import Unavailable
from roundel_service.model_slots import ModelSlots
from roundel_store.database import Database
from roundel_store.migrator import migrate


def slots_of(database=None, lease_seconds=60, **limits):
    """Model slots with no bus, and perhaps no database: using either would fail."""
    configuration = Configuration(models={"m": {"provider": "scripted", **limits}})
    return ModelSlots(
        SimpleNamespace(
            configuration=configuration, database=database, settings=SimpleNamespace(lease_seconds=lease_seconds)
        )
    )


async def test_with_no_limit_ten_calls_are_made_at_once_in_turns_and_with_no_statement():
    slots, begun, go = slots_of(), [], asyncio.Semaphore(0)

    async def call(workspace):
        async with slots.acquire("m", workspace, "run", 1, None):
            begun.append(workspace)
            await go.acquire()

    calls = [asyncio.create_task(call(workspace)) for workspace in (*["noisy"] * 15, "quiet")]
    await asyncio.sleep(0)
    assert begun == ["noisy"] * 10
    calls.pop(12).cancel()
    calls.pop(0).cancel()
    for _ in calls:
        go.release()
    await asyncio.gather(*calls)
    assert (len(begun), "quiet" in begun[10:12]) == (15, True)


async def test_a_process_that_nobody_competes_with_fills_its_slots_again_with_no_statement(database_url):
    database, statements = Database(database_url), []
    await database.open()
    await migrate(database, {})
    slots = slots_of(SimpleNamespace(rows=lambda *it: statements.append(it) or database.rows(*it)), concurrency=3)

    async def call():
        async with slots.acquire("m", "w", "run", 1, None):
            await asyncio.sleep(0)

    await asyncio.gather(*(call() for _ in range(200)))
    assert 2 <= len(statements) < 20
    database.close()


@pytest.mark.long
async def test_a_process_that_cannot_renew_its_slots_begins_no_call_until_it_can(database_url):
    database, refusals = Database(database_url), asyncio.Queue()
    await database.open()
    await migrate(database, {})

    async def away(*statement):
        refusals.put_nowait(statement)
        raise Unavailable("Postgres is away.", "database_unavailable")

    async def call():
        async with slots.acquire("m", "w", "run", 1, None):
            return True

    slots = slots_of(link := SimpleNamespace(rows=database.rows), lease_seconds=1, concurrency=3)
    async with slots.acquire("m", "w", "run", 1, None):
        link.rows = away
        for _ in range(6):  # They come at least a quarter of a second apart.
            await refusals.get()
        late = asyncio.create_task(call())
        for _ in range(2):
            await refusals.get()
        assert not late.done()
        link.rows = database.rows
        assert await late
    database.close()
