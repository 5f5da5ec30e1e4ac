import asyncio

from roundel_gateway.streams.event_hub import Subscriber
from roundel_gateway.streams.shared_reads import SharedReads


async def test_readers_share_the_next_read_and_never_one_that_began_before_they_came():
    reads, begun, go_on, count = SharedReads(), asyncio.Event(), asyncio.Event(), 0

    async def read():
        nonlocal count
        nth = count = count + 1
        begun.set()
        await go_on.wait()
        return nth

    early = [reads.share("it", read) for _ in range(3)]
    await begun.wait()
    late = [reads.share("it", read) for _ in range(3)]
    early.pop().cancel()
    go_on.set()
    assert await asyncio.gather(*early, *late) == [1, 1, 2, 2, 2]


async def test_a_reader_who_joins_gets_the_read_that_is_under_way_and_a_later_one_gets_another():
    reads, begun, go_on, count = SharedReads(), asyncio.Event(), asyncio.Event(), 0

    async def read():
        nonlocal count
        count += 1
        begun.set()
        await go_on.wait()
        return count

    first = reads.join("page", read)
    await begun.wait()
    late = reads.join("page", read)
    go_on.set()
    assert (await first, await late, await reads.join("page", read)) == (1, 1, 2)


async def test_those_who_wait_behind_a_reader_that_leaves_are_woken():
    watch = Subscriber(keep=False)
    waiting = asyncio.create_task(watch.next_batches(3600))
    await asyncio.sleep(0)
    watch.close()
    assert await waiting == []
