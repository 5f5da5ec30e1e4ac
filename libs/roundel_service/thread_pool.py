"""Computing that may take long. On a thread, it leaves the event loop a turn every millisecond."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

SLICE_SECONDS = 0.01
"""How long one piece of work may keep the event loop before others have a turn."""

_THREADS_A_WORKSPACE = 4
_THREADS = ThreadPoolExecutor(4 * _THREADS_A_WORKSPACE, "heavy", sys.setswitchinterval, (0.001,))
"""Not asyncio's own, on which names are resolved and large payloads stored."""
_TURNS: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()


async def run_in_thread(
    workspace: str, work: Callable[[*Arguments], T], *arguments: *Arguments, only_if: bool = True
) -> T:
    """Without `only_if`, the work is light, and is done on the spot."""
    if not only_if:
        return work(*arguments)
    async with _TURNS.setdefault(workspace, asyncio.Semaphore(_THREADS_A_WORKSPACE)):
        return await asyncio.get_running_loop().run_in_executor(_THREADS, copy_context().run, lambda: work(*arguments))
