"""Runs one statement for many callers at once, so that they share a round trip and a commit."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from roundel_store.database import Row

MAX_ROWS = 256
MAX_ROW_BYTES = 16 * 1024
"""A larger row is sent on its own, so that it delays no group."""

Key = tuple[Any, ...]


class _Entry(NamedTuple):
    key: Key
    values: tuple[Any, ...]
    done: "asyncio.Future[list[Row]]"


class GroupedStatement:
    """Batches calls of one statement: those that arrive during a run go into the next. Callers bound their number."""

    def __init__(self, execute: Callable[..., Awaitable[list[Row]]]) -> None:
        """`execute` takes an array for each column. Its rows, like its columns, begin with a caller's key."""
        self._execute = execute
        self._waiting: list[_Entry] = []
        self._task: asyncio.Task[None] | None = None

    async def run(self, key: Key, *values: Any) -> list[Row]:
        """The rows that the statement gave for this key."""
        if any(isinstance(value, bytes) and len(value) > MAX_ROW_BYTES for value in values):
            return await self._execute(*([value] for value in (*key, *values)))
        entry = _Entry(key, values, asyncio.get_running_loop().create_future())
        self._waiting.append(entry)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run_groups())
        return await entry.done

    async def _run_groups(self) -> None:
        while self._waiting:
            group, waiting, self._waiting = dict[Key, _Entry](), self._waiting, []
            for entry in (each for each in waiting if not each.done.cancelled()):
                # One statement cannot change a row twice.
                if len(group) == MAX_ROWS or group.setdefault(entry.key, entry) is not entry:
                    self._waiting.append(entry)
            if group:
                await self._run_group(list(group.values()))

    async def _run_group(self, group: list[_Entry]) -> None:
        try:
            rows = await self._execute(*map(list, zip(*((*each.key, *each.values) for each in group), strict=True)))
        except Exception as error:
            for entry in (each for each in group if not each.done.done()):
                entry.done.set_exception(error)
        else:
            found, width = dict[Key, list[Row]](), len(group[0].key)
            for row in rows:
                found.setdefault(row[:width], []).append(row)
            for entry in (each for each in group if not each.done.done()):
                entry.done.set_result(found.get(entry.key, []))
