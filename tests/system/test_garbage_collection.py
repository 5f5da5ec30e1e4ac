import asyncio
import gc
import weakref

import pytest

from roundel_service import garbage_collection


class Cycle:
    def __init__(self, size):
        self.me, self.ballast = self, [[] for _ in range(size)]


@pytest.fixture(autouse=True)
def _as_it_was():
    thresholds = gc.get_threshold()
    yield
    gc.set_threshold(*thresholds)
    gc.unfreeze()


async def freed(reference):
    async with asyncio.timeout(30):
        while reference():
            await asyncio.sleep(0.01)
    return True


async def test_a_young_cycle_is_freed_though_nothing_more_is_made():
    async with garbage_collection.collect_periodically():
        assert await freed(weakref.ref(Cycle(1)))


async def test_an_old_cycle_is_freed_once_the_heap_has_grown(monkeypatch):
    monkeypatch.setattr(garbage_collection, "_FULL_SECONDS", 0.01)
    monkeypatch.setattr(garbage_collection, "_GROWTH", 1.001)
    async with garbage_collection.collect_periodically():
        cycle = Cycle(100_000)
        gc.collect(1)
        reference = weakref.ref(cycle)
        del cycle
        assert await freed(reference)


async def test_a_heap_that_is_large_only_for_a_while_is_not_walked(monkeypatch):
    chores, walks = [], []
    monkeypatch.setattr(garbage_collection, "periodically", lambda *pairs: chores.extend(chore for _, chore in pairs))
    monkeypatch.setattr(garbage_collection, "_GROWTH", 1.01)
    monkeypatch.setattr(gc, "collect", lambda: walks.append("all"))
    garbage_collection.collect_periodically()
    _, measure, full = chores
    for _ in range(3):
        await measure()
        large = Cycle(100_000)
        await full()
        large.ballast.clear()
    assert walks == []
