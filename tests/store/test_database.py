import asyncio

import pytest

from roundel_store.database import Database


@pytest.fixture
async def alone(database_url):
    """A database with one connection."""
    database = Database(database_url, connections=1)
    await database.open()
    yield database
    database.close()


async def test_one_who_keeps_asking_leaves_the_connection_to_those_who_wait(alone):
    turns = []

    async def ask(name):
        for _ in range(20):
            turns.append(await alone.value("SELECT $1::text", name))

    await asyncio.gather(ask("a"), ask("b"))
    assert turns.count("b") == 20 and "b" in turns[:3]


async def test_a_connection_that_closed_since_its_last_use_is_replaced(alone, log):
    for _ in range(3):
        closed = asyncio.Event()
        async with alone.connection() as connection:
            pid = connection.get_server_pid()
            connection.add_termination_listener(lambda _, closed=closed: closed.set())
        await log.database.value("SELECT pg_terminate_backend($1)", pid)
        await closed.wait()
        async with alone.transaction() as connection:
            assert await connection.fetchval("SELECT pg_backend_pid()") != pid


async def test_a_statement_that_is_cancelled_frees_its_connection(alone):
    await alone.value("SELECT 1")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(alone.value("SELECT pg_sleep(60)"), 0.05)
    assert await alone.value("SELECT 2") == 2
