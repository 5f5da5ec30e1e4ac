"""Coalesces identical reads, so that the many subscribers woken by one event share one Postgres query."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

from roundel_service.tasks import Tasks

T = TypeVar("T")


class SharedReads:
    def __init__(self) -> None:
        self._tasks = Tasks()
        self._waiting: dict[Hashable, list[asyncio.Future[Any]]] = {}

    def share(self, name: Hashable, read: Callable[[], Awaitable[T]]) -> "asyncio.Future[T]":
        """Share the next read of this name that starts after this call, since one in progress could be stale."""
        return self._enter(name, read, open_to_all=False)

    def join(self, name: Hashable, read: Callable[[], Awaitable[T]]) -> "asyncio.Future[T]":
        """Share the read of this name that is in progress, or else start one."""
        return self._enter(name, read, open_to_all=True)

    def _enter(self, name: Hashable, read: Callable[[], Awaitable[T]], open_to_all: bool) -> "asyncio.Future[T]":
        if name not in self._waiting:
            self._waiting[name] = []
            self._tasks.start(self._serve(name, read, open_to_all))
        result: asyncio.Future[T] = asyncio.Future()
        self._waiting[name].append(result)
        return result

    async def _serve(self, name: Hashable, read: Callable[[], Awaitable[T]], open_to_all: bool) -> None:
        while readers := self._waiting[name]:
            self._waiting[name] = readers if open_to_all else []
            (outcome,) = await asyncio.gather(read(), return_exceptions=True)
            for reader in readers:
                if not reader.cancelled():
                    reader.set_exception(outcome) if isinstance(outcome, BaseException) else reader.set_result(outcome)
            readers.clear()
        del self._waiting[name]
