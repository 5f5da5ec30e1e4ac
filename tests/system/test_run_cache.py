import gc
from types import CellType

from roundel_orchestrator.runs.cache import RunCache
from tests.core.story import given
from tests.support.deployment import team


def test_a_sleeping_run_that_is_forgotten_is_held_by_no_closure():
    def closures():
        return [each for each in gc.get_referrers(run) if isinstance(each, CellType)]

    run, cache = given(team({"sleep": 60})).run, RunCache()
    cached = cache.acquire(run.id)
    cached.run = run
    cache.release(cached)
    assert len(closures()) > 1
    cache.forget(cached)
    assert len(closures()) == 1  # This test's own.
