"""Postgres as a managed service has it: few rights, a URL with other clients' parameters, and no view of the WAL."""

import asyncio
import secrets

import asyncpg
import pytest

from roundel_service.settings import Settings
from roundel_stack import Postgres
from roundel_store import migrator, urls
from roundel_store.database import Database
from roundel_store.migrator import CannotMigrate, migrate
from tests.deploy.real import servers
from tests.store.logs import append, opened
from tests.support.deployment import sql

NO_WAL = "REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn FROM PUBLIC"
AURORA = """
    CREATE FUNCTION public.aurora_version() RETURNS text RETURN '16.4.0';
    CREATE OR REPLACE FUNCTION pg_catalog.pg_current_wal_lsn() RETURNS pg_lsn LANGUAGE plpgsql
    AS $$ BEGIN RAISE object_not_in_prerequisite_state USING MESSAGE = 'wal_level must be set to ''logical'''; END $$
"""


async def as_tenant(url, *statements):
    """The URL of a new user, who has only what the statements give to `{user}`."""
    user, admin = f"tenant_{secrets.token_hex(4)}", await asyncpg.connect(url)
    database = await admin.fetchval("SELECT current_database()")
    for statement in ("CREATE ROLE {user} LOGIN", f"REVOKE TEMP ON DATABASE {database} FROM PUBLIC", *statements):
        await admin.execute(statement.format(user=user))
    await admin.close()
    return url.replace("roundel@", f"{user}@")


OWNS_THE_SCHEMA = "CREATE SCHEMA roundel AUTHORIZATION {user}"


@pytest.mark.long
def test_the_owner_of_the_schema_needs_no_other_right_and_no_wal(database_url, deploy):
    url = asyncio.run(as_tenant(database_url, OWNS_THE_SCHEMA, NO_WAL))
    printed = "&connect_timeout=10&channel_binding=prefer&keepalives=1&pgbouncer=true&supa=base-pooler.x"
    roundel = deploy("dev", database_url=url + printed)
    assert not roundel.client.documents.add([{"id": "a", "text": "tea"}]).failed
    assert roundel.client.documents.search("tea").items[0].document == "a"
    assert sql(url, "SELECT epoch, current_user LIKE 'tenant%' FROM roundel.epoch") == [(0, True)]


async def test_a_user_with_no_schema_is_told_what_to_ask_for(database_url):
    with pytest.raises(CannotMigrate, match="CREATE SCHEMA roundel AUTHORIZATION tenant_"):
        async with opened(await as_tenant(database_url)):
            pass


async def test_an_upgrade_is_no_restore(database_url):
    first = await asyncpg.connect(database_url)
    await first.execute(migrator._PREPARE + (migrator.STORE["store"] / "0001_log.sql").read_text())
    await first.execute("INSERT INTO roundel.migrations VALUES ('store', 1)")
    await first.close()
    async with opened(database_url) as log:
        assert log.epoch == 0


@pytest.mark.long
@pytest.mark.parametrize(("server", "restart_counts"), [(NO_WAL, False), (AURORA, True)], ids=["refused", "Aurora"])
async def test_without_the_wal_a_recovered_server_is_still_noticed(tmp_path, server, restart_counts):
    async def epoch():
        async with opened(url) as log:
            await append(log, secrets.token_hex(4), 1)
            return log.epoch

    postgres = Postgres(tmp_path / "postgres")
    data = postgres.folder / "data"
    postgres.start()
    try:
        url = await as_tenant(postgres.url, OWNS_THE_SCHEMA, server)
        assert await epoch() == await epoch() == 0
        postgres.stop()
        postgres.start()
        assert bool(before := await epoch()) == restart_counts
        postgres.stop()
        (data / "recovery.signal").touch()
        with (data / "postgresql.auto.conf").open("a") as settings:
            settings.write("restore_command = 'false'\nhot_standby = off\n")
        postgres.start()
        assert await epoch() == await epoch() > before
    finally:
        postgres.stop()


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("connect_timeout=soon", "connect_timeout"),
        ("gssencmode=require", "cannot be met"),
        ("channel_binding=1", "must"),
    ],
)
def test_a_parameter_that_cannot_be_honoured_is_named(query, cause):
    with pytest.raises(ValueError, match=cause):
        Settings(database_url=f"postgresql://a@b/c?{query}")


async def test_connect_timeout_bounds_the_wait_for_a_silent_server():
    async with await asyncio.start_server(lambda *ends: held.append(ends), "127.0.0.1") as silent:
        held = []
        database = Database(f"postgresql://a@127.0.0.1:{silent.sockets[0].getsockname()[1]}/b?connect_timeout=1")
        await database.open()
        with pytest.raises(Exception, match="not answering"):
            await asyncio.wait_for(migrate(database, {}), urls.CONNECT_SECONDS - 1)
        database.close()
        held[0][1].close()


@pytest.mark.long
def test_the_systems_certificates_vouch_for_the_server_or_it_is_refused(tmp_path, monkeypatch):
    async def use(url):
        async with opened(Settings(database_url=url).database_url.get_secret_value()) as log:
            return await log.database.value("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")

    tls, other = servers.certificates(tmp_path / "tls"), servers.certificates(tmp_path / "other")
    with servers.postgres(tmp_path / "postgres", "word", tls=tls) as postgres:
        url = f"postgresql://roundel:word@{postgres.address}/roundel?sslcert={tls}/tls.crt&sslkey={tls}/tls.key&"
        for query in ("sslmode=verify-full&sslrootcert=system", "sslmode=require&channel_binding=require"):
            monkeypatch.setenv("SSL_CERT_FILE", f"{tls}/ca.crt")
            urls._system_context.cache_clear()
            assert asyncio.run(use(url + query))
            monkeypatch.setenv("SSL_CERT_FILE", f"{other}/ca.crt")
            urls._system_context.cache_clear()
            with pytest.raises(CannotMigrate, match="TLS to Postgres failed"):
                asyncio.run(use(url + query))
        assert asyncio.run(use(f"{url}channel_binding=require&sslrootcert={tls}/ca.crt"))
        assert asyncio.run(use(f"{url}ssl=true"))
