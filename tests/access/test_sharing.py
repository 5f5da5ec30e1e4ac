import asyncio

from roundel_gateway.streams.sharing import SharedReads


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
