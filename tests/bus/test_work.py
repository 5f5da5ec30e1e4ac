"""Workers' slots, shared between workspaces, runs, workers, and the jobs that are handed to one."""

import asyncio
from collections import Counter

from roundel_bus import subjects
from roundel_bus.streams import Streams
from roundel_bus.work import Worker
from roundel_tools.worker.queues import ToolSlots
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
        worker = Worker(
            streams := Streams(connection), "calls", handle, name="w", slots=ToolSlots(4), redelivery_seconds=30
        )
        await streams.wait_for_both()
        await worker.start()
        await asyncio.sleep(0)  # Its first pull.
        for nth in range(9):
            connection.tell(subjects.handed_work("calls", "w", f"default~run~{nth}"), b"%d" % nth)
        await until_begun(4)
        await connection.client.flush()
        assert list(begun) == [b"0", b"1", b"2", b"3"]
        release.set()
        await until_begun(9)
        await worker.drain(1)
    assert (most[0], set(begun.values())) == (4, {1})


def job(workspace, run, nth=0):
    return subjects.work("calls", subjects.work_key(workspace, run, nth, 0))


def offer(slots, jobs):
    """Gives those that began."""
    begun = []
    for each in jobs:
        if slots.admits(each):
            slots.hold(each)
            begun.append(each)
        else:
            slots.wait(each)
    return begun


def test_newcomers_begin_at_once_beside_a_run_that_wants_every_slot_and_the_excess_is_bounded():
    slots = ToolSlots(100)
    assert len(offer(slots, [job("noisy", "big", nth) for nth in range(1000)])) == 90
    assert len(offer(slots, [job("noisy", f"small{nth}") for nth in range(1000)])) == 10
    assert len(offer(slots, [job("quiet", "run", nth) for nth in range(20)])) == 5
    assert len(offer(slots, [job(f"other{nth}", f"own{nth}") for nth in range(20)])) == 5


def test_slots_end_up_in_equal_shares_by_workspace_and_then_by_run():
    slots, owners = ToolSlots(8), [("a", "a1"), ("a", "a2"), ("b", "b1")]
    running = offer(slots, [job(*owner, nth) for owner in owners for nth in range(100)])
    for _ in range(30):
        slots.release(running.pop(0))
        while chosen := slots.pop():
            slots.hold(chosen)
            running.append(chosen)
    assert Counter(subjects.owners_of_work(each)[1] for each in running) == {"a1": 2, "a2": 2, "b1": 4}


async def test_a_deep_backlog_hides_no_newcomer_and_passes_to_other_workers_with_no_second_delivery(tmp_path):
    begun, release = [], asyncio.Event()

    def worker(name):
        async def handle(job):
            begun.append((name, job.body, job.deliveries))
            await release.wait()

        return Worker(Streams(connection), "calls", handle, name=name, slots=ToolSlots(2), redelivery_seconds=30)

    async def until_begun(count):
        async with asyncio.timeout(20):
            while len(begun) < count:
                await asyncio.sleep(0.01)

    async with connected(tmp_path, 1, "") as connection:
        await Streams(connection).wait_for_both()
        await (first := worker("first")).start()
        for nth in range(1000):
            connection.tell(job("noisy", "big", nth), b"%d" % nth)
        connection.tell(job("quiet", "small"), b"quiet")
        await until_begun(3)
        await (second := worker("second")).start()
        await until_begun(5)
        assert begun[2:] == [("first", b"quiet", 1), ("second", b"2", 1), ("second", b"3", 1)]
        release.set()
        await first.drain(1)
        await until_begun(1001)
        await second.drain(1)
    assert (len(begun), len({body for _, body, _ in begun}), {each[2] for each in begun}) == (1001, 1001, {1})
