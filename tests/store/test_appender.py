import asyncio
import random
from contextlib import AsyncExitStack, suppress

import asyncpg
import pytest

from roundel_contracts.problems import Unavailable
from roundel_contracts.records import Head
from roundel_store import appender
from roundel_store.appender import GROUP_BYTES, KeyTaken, LeaseLost, StreamConflict, StreamKey
from roundel_store.leases import Leases
from roundel_store.projections import Projection
from tests.store.logs import append, opened, outputs
from tests.support.chains import first_broken
from tests.support.proxy import Proxy


async def test_what_is_appended_comes_back_byte_for_byte_and_verifies(log):
    written = await append(log, "a", {"z": 1, "a": "nul\0"}, "x" * 3_000_000)
    written += await append(log, "a", 3, head=written[-1].head)
    read = (await log.read_stream("a")).records
    assert read == written
    assert first_broken(read) is None


async def test_streams_that_are_read_together_each_get_their_own_beginning(log):
    short, many = await append(log, "short", 1, 2), await append(log, "many", *range(201))
    heavy = await append(log, "heavy", 1, "x" * 70_000, 3)
    await append(log, "huge", "x" * 70_000)
    read = await asyncio.gather(*map(log.read_beginning, ["short", "many", "heavy", "huge", "none", "short"]))
    assert read == [(short, False), (many[:200], True), (heavy[:1], True), ([], True), ([], True), (short, False)]


async def test_of_two_appends_at_one_head_exactly_one_wins(log):
    results = await asyncio.gather(*(append(log, "a", n) for n in range(5)), return_exceptions=True)
    assert [type(each) for each in results] == [list, *[StreamConflict] * 4]
    assert await outputs(log, "a") == [0]


@pytest.mark.parametrize("head", [Head(2, bytes(32)), Head(1, b"another history")])
async def test_an_append_can_leave_no_hole_and_cannot_follow_another_history(log, head):
    await append(log, "a", 1)
    with pytest.raises(StreamConflict):
        await append(log, "a", "x" * 100_000, head=head)
    assert await log.database.value("SELECT count(*) FROM roundel.blobs") == 0


async def test_events_of_several_times_are_stored_or_refused_together(log):
    key = StreamKey(b"key", "digest")
    appends = (append(log, stream, 1, 2, 3, key=key if stream != "b" else None) for stream in "aabc")
    written, *others = await asyncio.gather(*appends, return_exceptions=True)
    assert [type(each) for each in others] == [StreamConflict, list, KeyTaken]
    assert (len({each.time for each in written}), (await log.read_stream("a")).records) == (3, written)
    assert await log.head() == 6


async def test_concurrent_appends_share_a_commit(log):
    await asyncio.gather(*(append(log, f"s{n}", n) for n in range(100)))
    assert await log.database.value("SELECT count(DISTINCT xmin::text) FROM roundel.events") == 1


async def test_a_group_is_capped_in_bytes(log):
    await asyncio.gather(*(append(log, f"s{n}", "x" * 15_000) for n in range(100)))
    groups = await log.database.rows("SELECT count(*) FROM roundel.events GROUP BY xmin::text")
    assert 1 < max(row[0] for row in groups) <= GROUP_BYTES // 15_000


async def test_a_conflict_or_a_bad_event_in_a_group_fails_no_other(log):
    await append(log, "taken", 0)
    appends = [append(log, f"s{n}", n) for n in range(6)]
    appends[2:2] = [append(log, "taken", 1), append(log, "bad", 1, step="nul\0")]
    results = await asyncio.gather(*appends, return_exceptions=True)
    assert [isinstance(each, list) for each in results] == [True, True, False, False, True, True, True, True]
    assert await log.head() == 7


async def test_an_append_whose_answer_is_lost_is_stored_once_and_succeeds(database_url):
    proxy = Proxy(database_url)
    async with opened(proxy.url) as log:
        first = await append(log, "a", "first")
        proxy.cut_after = b"second"
        second = await append(log, "a", "second", "later", head=first[-1].head)
        assert proxy.cut_after is None
        assert ([each.position for each in second], await outputs(log, "a")) == ([2, 3], ["first", "second", "later"])
    proxy.close()


async def test_with_postgres_down_an_append_fails_and_does_not_happen_later(own_postgres):
    async with opened(own_postgres.url) as log:
        await append(log, "a", 1)
        await asyncio.to_thread(own_postgres.stop)
        with pytest.raises(Unavailable):
            await append(log, "b", 1)
        await asyncio.to_thread(own_postgres.start)
        await append(log, "c", 1)
        assert await outputs(log, "b") == []


async def test_a_writer_whose_lease_was_taken_is_refused(log):
    (old,) = await Leases(log.database, "old", 0).take(["shard"], 1)
    head = (await append(log, "a", 1, lease=old))[-1].head
    (new,) = await Leases(log.database, "new", 60).take(["shard"], 1)
    assert await Leases(log.database, "third", 60).take(["shard"], 1) == []
    with pytest.raises(LeaseLost):
        await append(log, "a", "stale", head=head, lease=old)
    await append(log, "a", 2, head=head, lease=new)


async def test_an_idempotency_key_begins_one_stream(log):
    key = StreamKey(b"key", "body")
    results = await asyncio.gather(*(append(log, name, 1, key=key) for name in "ab"), return_exceptions=True)
    assert (type(results[1]), await log.key_holder(b"key")) == (KeyTaken, ("a", "body"))


async def test_a_reader_of_the_whole_log_skips_nothing_while_several_write_and_some_fail(database_url):
    written, read = [], []

    async def write(log, name):
        head, chance = None, random.Random(name)
        for n in range(150):
            records = await append(log, name, *[n] * chance.randint(1, 4), head=head)
            written.extend(record.position for record in records)
            head = records[-1].head
            if n % 10 == 0:
                with suppress(asyncpg.DataError):
                    await append(log, f"bad-{name}-{n}", 1, step="\0")

    async with AsyncExitStack() as stack:
        reader, *writers = [await stack.enter_async_context(opened(database_url)) for _ in range(9)]
        writing = asyncio.gather(*(write(log, f"s{n}") for n, log in enumerate(writers)))
        finished = False
        while not finished:
            finished = writing.done()
            records, more = await reader.read_log(read[-1] if read else 0, 2**62)
            read += [record.position for record in records]
            finished &= not more
        await writing
    assert read == sorted(written) == list(range(1, len(written) + 1))


async def test_a_writer_that_rolls_back_under_the_lock_leaves_no_gap_and_stalls_nobody(log, database_url):
    other = await asyncpg.connect(database_url)
    await other.execute("BEGIN; SELECT roundel.lock_log()")
    waiting = asyncio.ensure_future(append(log, "a", 1))
    while not await other.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"):
        assert not waiting.done()
    await other.execute("ROLLBACK")
    assert (await waiting)[0].position == 1
    await other.close()


async def test_a_page_is_cut_by_bytes(log):
    await append(log, "a", *["x" * 3_000_000] * 5)
    records, more = await log.read_stream("a")
    assert (len(records), more, len(await outputs(log, "a"))) == (3, True, 5)


async def test_replicas_of_a_projection_apply_each_event_once(log, database_url):
    await log.database.rows("CREATE TABLE seen (position bigint)")

    async def apply(connection, records):
        await connection.executemany("INSERT INTO seen VALUES ($1)", [(record.position,) for record in records])

    async with opened(database_url) as other:
        replicas = [Projection(each, "seen", ["step.*"], apply) for each in (log, other)]
        for n in range(30):
            await asyncio.gather(append(log, f"s{n}", 1, 2), *(replica.catch_up() for replica in replicas))
        await replicas[1].catch_up()
    assert [row[0] for row in await log.database.rows("SELECT * FROM seen ORDER BY 1")] == list(range(1, 61))


async def test_a_trailing_projection_takes_larger_steps_while_it_is_far_behind(log):
    pages = []

    async def apply(connection, records):
        pages.append(len(records))

    projection = Projection(log, "seen", [], apply)
    await append(log, "a", *range(10_000))
    await projection.trail()
    assert pages == []
    await projection.trail()
    assert (pages[0], pages[-2], sum(pages)) == (200, 100, 10_000)


async def test_a_busy_writer_does_not_queue_behind_readers_who_fill_the_pool(log, monkeypatch):
    monkeypatch.setattr(appender, "_LINGER_SECONDS", 60)
    await append(log, "a", 1)
    readers = [asyncio.create_task(log.database.value("SELECT pg_sleep(15)")) for _ in range(12)]
    await asyncio.sleep(0)
    await append(log, "b", 2)
    assert [reader.cancel() for reader in readers] == [True] * 12
    await asyncio.wait(readers)
