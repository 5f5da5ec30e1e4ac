import asyncio
import os
import shutil
import signal
import subprocess
import sys

import asyncpg
import pytest

from roundel_stack import Postgres, StackError
from roundel_stack.wait import wait_until
from tests.stack.observing import family, mode, query, survivors
from tests.store.logs import opened


async def keep_busy(postgres):
    """Start a query so busy that its backend does not notice the postmaster's death."""
    busy = asyncio.create_task(query(postgres, "DO $$ BEGIN LOOP END LOOP; END $$"))
    async with asyncio.timeout(30):
        while not await query(postgres, "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'DO%'"):
            pass
    return busy


async def test_the_database_is_durable_private_and_has_pgvector(postgres, monkeypatch):
    monkeypatch.setenv("PGPORT", "1")
    postgres.start()
    expected = {
        "fsync": "on",
        "listen_addresses": "",
        "max_connections": "200",
        "server_encoding": "UTF8",
    }
    assert {name: await query(postgres, f"SHOW {name}") for name in expected} == expected
    assert await query(postgres, "SELECT datcollate FROM pg_database WHERE datname = 'roundel'") == "C"
    await query(postgres, "CREATE EXTENSION vector")
    assert mode(postgres.folder) == mode(postgres.folder / "data") == 0o700


async def test_a_copy_that_is_put_back_begins_a_new_epoch_and_a_restart_does_not(postgres, tmp_path):
    async def epoch():
        postgres.start()
        async with opened(postgres.url) as log:
            found = log.epoch
        postgres.stop()
        return found

    assert await epoch() == 0
    backup = shutil.copytree(postgres.folder, tmp_path / "backup")
    assert await epoch() == 0
    shutil.copytree(backup, postgres.folder, dirs_exist_ok=True)
    assert await epoch() > 0


async def test_a_deep_and_oddly_named_folder_works_for_asyncpg_and_libpq(tmp_path):
    postgres = Postgres(tmp_path / "données, 'à' \"$moi\" 100%" / ("深" * 60))
    postgres.start()
    try:
        await query(postgres, "CREATE TABLE notes ()")
        assert b"notes" in subprocess.check_output([postgres.bin / "pg_dump", postgres.url])
        assert Postgres(postgres.folder).url == postgres.url
    finally:
        postgres.stop()


async def test_a_kill_spares_no_busy_backend_and_loses_no_commit(postgres):
    postgres.start()
    await query(postgres, "CREATE TABLE notes AS SELECT 'kept' AS note")
    busy = await keep_busy(postgres)
    processes = family(postgres.pid)

    postgres.kill()

    assert not survivors(processes)
    with pytest.raises((asyncpg.PostgresError, OSError)):
        await busy
    postgres.start()
    assert await query(postgres, "SELECT note FROM notes") == "kept"
    assert "automatic recovery" in (postgres.folder / "server.log").read_text()


async def test_a_backend_that_outlived_its_postmaster_does_not_block_the_next_start(postgres):
    postgres.start()
    busy = await keep_busy(postgres)
    processes = family(postgres.pid)
    os.kill(postgres.pid, signal.SIGKILL)
    assert wait_until(lambda: postgres.pid is None, 10)

    postgres.start()

    assert not survivors(processes)
    await asyncio.gather(busy, return_exceptions=True)


async def test_a_stop_is_clean_despite_a_client_and_a_frozen_server(postgres):
    postgres.start()
    client = await asyncpg.connect(postgres.url)
    os.kill(postgres.pid, signal.SIGSTOP)
    postgres.stop()
    client.terminate()
    assert "database system is shut down" in (postgres.folder / "server.log").read_text()


@pytest.mark.parametrize("holder", ["stranger", "zombie"])
@pytest.mark.long
async def test_a_stale_lock_is_cleared_without_signalling_its_pid(postgres, holder):
    postgres.start()
    crashed = postgres.pid
    postgres.kill()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        if holder == "zombie":
            other.stdin.close()
            assert wait_until(lambda: not survivors([other.pid]), 10)
        for name in ("postmaster.pid", ".s.PGSQL.5432.lock"):
            lock = postgres.folder / "data" / name
            lock.write_text(lock.read_text().replace(str(crashed), str(other.pid), 1))
        postgres.start()
        assert await query(postgres, "SELECT 1") == 1
    assert other.returncode == 0


@pytest.mark.long
async def test_a_kill_during_initdb_leaves_nothing_half_made(tmp_path):
    postgres = Postgres(tmp_path)
    script = "import sys, pathlib, roundel_stack; roundel_stack.Postgres(pathlib.Path(sys.argv[1])).start()"
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], start_new_session=True) as owner:
        assert wait_until(lambda: any(tmp_path.glob(".data.draft-*/PG_VERSION")), 120)
        os.killpg(owner.pid, signal.SIGKILL)
    assert not (tmp_path / "data").exists()
    postgres.start()
    try:
        assert await query(postgres, "SELECT current_database()") == "roundel"
        assert not any(tmp_path.glob(".data.draft-*"))
    finally:
        postgres.stop()


def test_a_failure_to_start_quotes_the_log(postgres):
    (postgres.folder / "data/postgresql.auto.conf").write_text("shared_buffers = 'plenty'")
    with pytest.raises(StackError, match=r"(?s)server\.log.*plenty"):
        postgres.start()


def test_data_that_is_too_old_is_refused_and_kept(postgres):
    (postgres.folder / "data/PG_VERSION").write_text("9.6\n")
    with pytest.raises(StackError, match=r"PG_VERSION is 9\.6"):
        postgres.start()
    assert (postgres.folder / "data/base").exists()


def test_data_of_a_version_that_cannot_be_had_is_refused_by_name(postgres, cache, monkeypatch):
    (postgres.folder / "data/PG_VERSION").write_text("99\n")
    monkeypatch.setattr(sys, "executable", shutil.which("false"))  # the installer fails
    with pytest.raises(StackError, match="Install Postgres 99 with pgvector"):
        postgres.start()
    assert not (cache / "postgres-99").exists()
