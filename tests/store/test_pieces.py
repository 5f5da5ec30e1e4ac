"""A value that many payloads repeat is stored once, and goes with the last that has it."""

import asyncio
import os

import pytest

from roundel_contracts.events import Event
from roundel_contracts.events.run import StepSucceeded
from roundel_contracts.ids import run_id
from roundel_contracts.problems import Unavailable
from roundel_contracts.records import Head
from roundel_service.clock import now
from roundel_store import eraser
from roundel_store.appender import StreamConflict
from roundel_store.large_messages import LargeMessages
from roundel_store.log import Stream
from roundel_values.pieces import HUGE_BYTES
from tests.store.logs import append, outputs
from tests.support.chains import first_broken

TEXT = os.urandom(150_000).hex()


async def stored(log):
    return await log.database.value("SELECT coalesce(sum(length(content)), 0) FROM roundel.pieces")


async def test_streams_share_a_text_until_the_last_is_erased_and_each_takes_its_own_words_with_it(log):
    texts = {stream: [f"{stream}-secret {'.' * n}{TEXT} {n}" for n in range(5)] for stream in ("a", "b")}
    await asyncio.gather(*(append(log, stream, *each, lean=True) for stream, each in texts.items()))
    assert len(TEXT) < await stored(log) < 2 * len(TEXT)
    with pytest.raises(StreamConflict):
        await append(log, "b", f"a-secret {TEXT}")
    await eraser.erase(log.database, ["a"], [])
    assert not await log.database.rows("SELECT FROM roundel.pieces WHERE position('a-secret' IN content) > 0")
    assert await outputs(log, "b") == texts["b"]
    assert first_broken((await log.read_stream("b")).records) is None
    await eraser.erase(log.database, ["b"], [])
    assert await stored(log) == 0


async def test_a_text_that_is_stored_while_its_other_holder_is_erased_stays_whole(log):
    for n in range(8):
        await asyncio.gather(append(log, f"s{n}", TEXT), eraser.erase(log.database, [f"s{n - 1}"], []))
        assert await outputs(log, f"s{n}") == [TEXT]


async def test_a_payload_that_takes_many_statements_is_read_whole_and_goes_with_its_stream(log):
    texts = [TEXT, os.urandom(2_500_000).hex(), "after"]
    await append(log, "a", *texts, lean=True)
    records = [record async for part in log.pages("a") for record in part]
    assert ([it.event().data.output for it in records], first_broken(records)) == (texts, None)
    assert await log.read_each([("a", 2)]) == (await log.read_log(records[0].position, records[1].position))[0]
    await eraser.erase(log.database, ["a"], [])
    assert ([it.payload for it in (await log.read_stream("a")).records], await stored(log)) == ([None] * 3, 0)


async def test_a_parcel_that_takes_many_statements_is_given_whole_or_not_at_all(log):
    run, parcels = run_id(os.urandom(12)), LargeMessages(log.database)
    content = f"{'.' * (HUGE_BYTES - 10)}{run} {os.urandom(1_500_000).hex()}".encode()
    key = await parcels.put(content)
    assert await parcels.get(key) == content
    assert await log.database.value("SELECT streams FROM roundel.parcels") == [run]
    await log.database.rows("UPDATE roundel.parcels SET pieces[2] = 'not stored yet'")
    with pytest.raises(Unavailable):
        await parcels.get(key)


async def test_workspaces_share_nothing(log):
    await append(log, "a", TEXT)
    alone = await stored(log)
    await log.append(Stream("other", "b"), Head(), [Event(StepSucceeded(output=TEXT), time=now())])
    assert await stored(log) == 2 * alone


async def test_parcels_share_a_text_and_go_when_they_expire_or_their_run_is_erased(log):
    erased, kept = (run_id(os.urandom(12)) for _ in range(2))
    parcels, contents = LargeMessages(log.database), [f"{TEXT} of {run}".encode() for run in (erased, kept, kept)]
    keys = await asyncio.gather(*map(parcels.put, contents))
    assert [await parcels.get(key) for key in keys] == contents
    assert await stored(log) < 1.2 * len(TEXT)
    await eraser.erase(log.database, [erased], [])
    assert [row[0] for row in await log.database.rows("SELECT key FROM roundel.parcels")] == [keys[1]]
    assert await parcels.get(keys[1]) == contents[1]
    await log.database.rows("UPDATE roundel.parcels SET expires_at = now()")
    await parcels.drop_old()
    assert await stored(log) == 0
