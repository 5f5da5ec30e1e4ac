"""A worker's slots, shared between its queue and the jobs that are handed to it."""

import asyncio

from roundel_bus import subjects
from roundel_bus.streams import Streams
from roundel_bus.work import Worker
from tests.bus.test_streams import connected


async def test_handed_and_queued_jobs_share_the_slots_and_none_is_delivered_twice(tmp_path):
    begun, most, running, release = {}, [0], set(), asyncio.Event()

    async def handle(job):
        begun[job.body] = job.deliveries
        running.add(job.body)
        most[0] = max(most[0], len(running))
        await release.wait()
        running.remove(job.body)

    async def until_begun(count):
        while len(begun) < count:
            await asyncio.sleep(0.01)

    async with connected(tmp_path, 1, "") as connection:
        worker = Worker(streams := Streams(connection), "calls", handle, name="w", slots=4, redelivery_seconds=30)
        await streams.wait_for_both()
        await worker.start()
        await asyncio.sleep(0)  # Its first pull, for all four slots.
        for nth in range(9):
            connection.tell(subjects.handed_work("calls", "w", f"job{nth}"), b"%d" % nth)
        await until_begun(4)
        await connection.client.flush()
        assert list(begun) == [b"0", b"1", b"2", b"3"]
        release.set()
        await until_begun(9)
        await worker.drain(1)
    assert (most[0], set(begun.values())) == (4, {1})
