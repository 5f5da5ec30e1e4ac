import time
from collections.abc import Callable

from roundel_values.backoff import Backoff


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    """Whether `condition` came true in time. Polls eagerly at first: most waits last milliseconds."""
    deadline = time.monotonic() + seconds
    delays = Backoff(0.002, 0.1, factor=1.2).delays()
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(next(delays))
    return True
