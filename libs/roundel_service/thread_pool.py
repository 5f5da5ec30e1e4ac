"""Runs CPU-bound work in threads, which yield the GIL to the event loop every millisecond."""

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

_THREADS_PER_WORKSPACE = 4
_THREADS = ThreadPoolExecutor(4 * _THREADS_PER_WORKSPACE, "heavy", sys.setswitchinterval, (0.001,))
"""A pool apart from asyncio's default one, which must stay free to resolve names and store large payloads."""
_SEMAPHORES: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()


async def run_in_thread(
    workspace: str, work: Callable[[*Arguments], T], *arguments: *Arguments, only_if: bool = True
) -> T:
    """Run `work` in a thread, within the workspace's share of them. If `only_if` is false, call it directly."""
    if not only_if:
        return work(*arguments)
    async with _SEMAPHORES.setdefault(workspace, asyncio.Semaphore(_THREADS_PER_WORKSPACE)):
        return await asyncio.get_running_loop().run_in_executor(_THREADS, copy_context().run, lambda: work(*arguments))
