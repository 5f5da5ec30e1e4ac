import asyncio

import pytest

from roundel_store.migrator import STORE, CannotMigrate, migrate
from tests.store.logs import append, opened


async def test_processes_that_start_together_migrate_once(database_url):
    async def start():
        async with opened(database_url) as log:
            return await log.database.value("SELECT count(*) FROM roundel.migrations")

    assert await asyncio.gather(*(start() for _ in range(5))) == [len(list(STORE["store"].glob("*.sql")))] * 5


async def test_only_what_is_new_is_applied_and_a_failure_applies_nothing(log, tmp_path):
    (tmp_path / "0001_a.sql").write_text("CREATE TABLE a ()")
    assert await migrate(log.database, {"mine": tmp_path}) == ["mine/0001_a"]
    (tmp_path / "0002_b.sql").write_text("CREATE TABLE b ()")
    (tmp_path / "0003_c.sql").write_text("CREATE TABLE a ()")
    with pytest.raises(CannotMigrate, match="already exists"):
        await migrate(log.database, {"mine": tmp_path})
    (tmp_path / "0003_c.sql").write_text("CREATE TABLE c ()")
    assert await migrate(log.database, {"mine": tmp_path}) == ["mine/0002_b", "mine/0003_c"]


async def test_a_database_from_a_later_version_is_refused(log):
    await log.database.rows("INSERT INTO roundel.migrations VALUES ('store', 99)")
    with pytest.raises(CannotMigrate, match="Upgrade Roundel"):
        await migrate(log.database, {})


async def test_a_log_that_is_shorter_than_it_was_seen_to_be_begins_a_new_epoch(log):
    await append(log, "a", 1, 2, 3)
    assert await log.check_epoch() == 0
    await log.database.rows("DELETE FROM roundel.events WHERE position > 1")
    epoch = await log.check_epoch()
    assert (await append(log, "b", 1))[0].position == epoch + 1 > 4
    assert await log.check_epoch() == epoch
