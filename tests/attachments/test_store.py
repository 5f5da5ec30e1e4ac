"""Holds on attachments, when writers and erasers come at once or die half-way."""

import asyncio
from hashlib import sha256

from roundel_store import attachments
from roundel_store.database import Database
from roundel_store.migrator import migrate

CONTENT = b"a file"
FILES = {sha256(CONTENT).hexdigest(): CONTENT}


async def opened(url):
    await (database := Database(url)).open()
    await migrate(database, {})
    return database


def test_a_file_is_there_for_each_holder_and_gone_after_the_last(database_url):
    async def use(database, name):
        for nth in range(25):
            await attachments.put(database, "w", holder := f"{name}-{nth}", FILES)
            assert await attachments.get(database, "w", FILES) == FILES
            await attachments.release(database, [holder])

    async def main():
        database = await opened(database_url)
        await asyncio.gather(*(use(database, name) for name in "abcd"))
        assert await attachments.get(database, "w", FILES) == {}

        await attachments.put(database, "w", "died", FILES)
        await attachments.release_abandoned(database)
        assert await attachments.get(database, "w", FILES) == FILES
        await database.rows("UPDATE roundel.attachment_holds SET taken_at = now() - interval '2 hours'")
        await attachments.release_abandoned(database)
        assert await attachments.get(database, "w", FILES) == {}
        database.close()

    asyncio.run(main())
