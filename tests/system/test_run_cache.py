"""Which waiting runs stay in memory."""

from datetime import timedelta
from types import SimpleNamespace

from roundel_contracts.records import Head
from roundel_orchestrator.runs.cache import MAX_EVENTS_DUE_SOON, MAX_IDLE, RunCache
from roundel_service.clock import now


def put_to_sleep(cache, id, seconds, events):
    cached, progress = cache.acquire(id), SimpleNamespace(status="sleeping")
    cached.run = SimpleNamespace(ended=False, progress=progress, wake_at=now() + timedelta(seconds=seconds))
    cached.head = Head(events)
    cache.release(cached)


def test_runs_that_are_due_soon_are_kept_beside_the_idle_ones_up_to_their_bound():
    cache = RunCache()
    for nth in range(1000):
        put_to_sleep(cache, f"soon{nth}", 1, MAX_EVENTS_DUE_SOON // 400)
        put_to_sleep(cache, f"late{nth}", 3600, 1)
    assert all(cache.knows(f"soon{nth}") for nth in range(400))
    assert (len(list(cache)), cache.active, cache.active_in(""), cache.has_room_for_timers) == (
        400 + MAX_IDLE,
        0,
        0,
        False,
    )
    cache.acquire("soon0")
    assert (cache.active, cache.has_room_for_timers) == (1, True)
