"""What every vector store must do. A subclass gives `connect`, which makes an adapter on the same data each time."""

import asyncio
import math
import random

import pytest

from roundel_memory.stores.contract import Point, Space

SIZE = 16
SPACE = Space("acme", "manuals", SIZE)


def direction(seed):
    draw = random.Random(seed)
    vector = [draw.gauss(0, 1) for _ in range(SIZE)]
    return [part / math.hypot(*vector) for part in vector]


def points(count):
    """Two to a document."""
    return [Point(id, (id + 1) // 2, direction(id)) for id in range(1, count + 1)]


def nearest(among, vector, limit):
    scores = {point.id: sum(a * b for a, b in zip(point.vector, vector, strict=True)) for point in among}
    return dict(sorted(scores.items(), key=lambda each: -each[1])[:limit])


async def ids(store, space=SPACE, seed=1, limit=50, among=None):
    return [match.id for match in await store.search(space, direction(seed), limit, among)]


class StoreContract:
    @pytest.fixture
    async def store(self, connect):
        store = connect()
        await store.create(SPACE)
        yield store
        await store.close()

    async def test_the_nearest_come_first_with_their_cosines(self, store):
        await store.upsert(SPACE, points(40))
        found, wanted = await store.search(SPACE, direction("query"), 5), nearest(points(40), direction("query"), 5)
        assert [match.id for match in found] == list(wanted)
        assert [match.score for match in found] == pytest.approx(list(wanted.values()), abs=0.002)

    async def test_creating_and_upserting_again_duplicate_nothing(self, store):
        await store.upsert(SPACE, points(4))
        await store.create(SPACE)
        await store.upsert(SPACE, [Point(3, 9, direction("moved"))])
        await store.upsert(SPACE, [])
        assert sorted(await ids(store)) == [1, 2, 3, 4]
        assert await ids(store, seed="moved", limit=1) == await ids(store, among=[9]) == [3]

    async def test_a_filter_that_one_in_a_hundred_passes_fills_the_page(self, store):
        await store.upsert(SPACE, points(1200))
        documents = range(100, 601, 100)
        wanted = nearest([point for point in points(1200) if point.document in documents], direction(1), 10)
        assert await ids(store, limit=10, among=documents) == list(wanted)

    async def test_a_filter_may_be_empty_or_very_long(self, store):
        await store.upsert(
            SPACE, [Point(1, 1, direction(1)), Point(2, 11_000, direction(2)), Point(3, 20_000, direction(3))]
        )
        assert await ids(store, among=[]) == []
        assert await ids(store, among=range(1, 12_000)) == [1, 2]

    async def test_deleting_a_document_takes_all_its_points_and_no_others(self, store):
        await store.upsert(SPACE, points(6))
        for documents in ([], [2, 77], [2]):
            await store.delete(SPACE, documents)
        assert sorted(await ids(store)) == [1, 2, 5, 6]

    async def test_the_largest_numbers_stay_apart(self, store):
        top = 2**53 - 1
        await store.upsert(SPACE, [Point(top, top, direction(1)), Point(top - 1, top - 1, direction(2))])
        assert await ids(store, among=[top - 1]) == [top - 1]

    async def test_nothing_reaches_another_workspace_or_collection(self, store):
        others = [Space("other", "manuals", SIZE), Space("acme", "手册 'x'", SIZE)]
        await store.upsert(SPACE, points(2))
        for space in others:
            await store.create(space)
            await store.upsert(space, [Point(7, 1, direction(7))])
        await store.delete(others[0], [1])
        assert await ids(store, others[0]) == []
        assert await ids(store, others[1]) == [7]
        await store.drop(others[1])
        assert await ids(store) == [1, 2]

    async def test_a_dropped_space_is_empty_and_can_be_made_again(self, store):
        await store.upsert(SPACE, points(2))
        await store.drop(SPACE)
        await store.drop(SPACE)
        await store.delete(SPACE, [1])
        assert await ids(store) == []
        await store.create(SPACE)
        assert await ids(store) == []

    async def test_many_callers_at_once_lose_nothing(self, store):
        await asyncio.gather(*(store.upsert(SPACE, [point]) for point in points(12)), ids(store), store.create(SPACE))
        assert sorted(await ids(store)) == list(range(1, 13))

    async def test_points_outlast_the_adapter(self, connect):
        first = connect()
        await first.create(SPACE)
        await first.upsert(SPACE, points(4))
        await first.close()
        second = connect()
        await second.delete(SPACE, [2])
        assert await ids(second) == [1, 2]
        await second.close()
