"""Collects cyclic garbage by the clock, so that each pause is short.

Python's own trigger counts objects made less objects freed. Under a steady load that stands still while the young
generation fills up, so a high threshold gives long pauses, and a low one took a tenth of all the time.
"""

import gc
import sys
from contextlib import AbstractAsyncContextManager

from roundel_service.periodic import periodically

_YOUNG_SECONDS = 0.1
_FULL_SECONDS = 300
_GROWTH = 1.25
_NEVER = 2**30


def collect_periodically() -> AbstractAsyncContextManager[None]:
    """Freeze all that is loaded, and collect on a timer from then on. Enter this once startup is over."""
    gc.freeze()
    gc.set_threshold(50_000, 1, _NEVER)  # For work that makes much garbage before it lets the clock have a turn.
    kept = lowest = sys.getallocatedblocks()

    async def young() -> None:
        gc.collect(1)

    async def measure() -> None:
        nonlocal lowest
        lowest = min(lowest, sys.getallocatedblocks())

    async def full() -> None:
        """Collect all generations, which walks every live run, if the heap has stayed larger for a whole period.

        Garbage stays. A large run that comes and goes is no reason for a long pause.
        """
        nonlocal kept, lowest
        if lowest > kept * _GROWTH:
            gc.collect()
            kept = sys.getallocatedblocks()
        else:
            kept = min(kept, lowest)
        lowest = sys.getallocatedblocks()

    return periodically((_YOUNG_SECONDS, young), (_FULL_SECONDS / 60, measure), (_FULL_SECONDS, full))
