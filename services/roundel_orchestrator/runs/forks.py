"""Reads the run that a fork comes from, and works out how the fork begins."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from roundel_contracts.definitions import code_of
from roundel_contracts.events import Event, UnknownEvent
from roundel_contracts.events.run import RunPinned, RunStarted
from roundel_contracts.history import NewFork
from roundel_contracts.ids import SHARDS, shard_of, thread_key
from roundel_contracts.problems import Refused
from roundel_contracts.requests.history import ForkRun, RetryRun
from roundel_core.error_messages import not_found, unreadable
from roundel_core.kernel import inputs
from roundel_core.run import with_inherited
from roundel_core.timeline import forks, retries
from roundel_orchestrator.definitions.pins import ForkPinner
from roundel_service.runtime import Runtime
from roundel_service.thread_histories import ThreadHistories
from roundel_service.thread_pool import run_in_thread
from roundel_values.pieces import HUGE_BYTES

_MAX_PARENT_BYTES = 256 * 1024 * 1024


@contextmanager
def _readable(id: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, AssertionError, UnknownEvent) as error:
        raise unreadable(id) from error


def _pinned_by_code(id: str, events: list[Event]) -> list[str]:
    """Return the stored definitions that a Python workflow pinned. A fork may have inherited them in its start."""
    pins = [it.data for _, it in with_inherited(id, events) if isinstance(it.data, RunStarted | RunPinned)]
    has_code = any(code_of(each) for it in pins for each in it.definitions.values())
    return [name for it in pins for name in it.versions] if has_code else []


class ForkBuilder:
    """Makes the first input of a fork or a retry from its parent's log."""

    def __init__(self, runtime: Runtime, fork_pinner: ForkPinner, histories: ThreadHistories) -> None:
        self._log = runtime.log
        self._fork_pinner = fork_pinner
        self._histories = histories
        self._lock = asyncio.Lock()
        """Allows one fork at a time, since each reads its whole parent into memory."""

    async def beginning(self, command: ForkRun | RetryRun) -> inputs.Fork:
        caller, parent = command.caller, command.parent
        async with self._lock:
            events = await self._read(caller.workspace, parent)
            new = command.fork if isinstance(command, ForkRun) else NewFork(at=len(events), **dict(command.retry))
            pinned = events[0].data
            assert isinstance(pinned, RunStarted)
            with _readable(parent):
                later = await asyncio.to_thread(_pinned_by_code, parent, events) if new.latest else []
            start = await self._fork_pinner.pin(caller.workspace, pinned, new, later)
            start = start.model_copy(update={"via": caller.via, "workspace": start.workspace and caller.workspace})
            history = await self._histories.at_untrusted_start(caller.workspace, pinned)
            with _readable(parent):
                if isinstance(command, ForkRun):
                    return await asyncio.to_thread(forks.fork, parent, events, history, new, start, caller.principal)
                if start.thread and thread_key(caller.workspace, start.thread)[0] % SHARDS != shard_of(parent):
                    start = start.model_copy(update={"thread": None})  # It was imported from another workspace's.
                return await asyncio.to_thread(
                    retries.retry, parent, events, history, new.model, start, caller.principal
                )

    async def _read(self, workspace: str, id: str) -> list[Event]:
        events: list[Event] = []
        size = 0
        async for records in self._log.pages(id):
            if records[0].workspace != workspace:
                break
            if any(record.payload is None for record in records):
                raise Refused(409, "run_erased", f"{id} is erased, so there is nothing to fork or retry.")
            if (size := size + sum(len(record.payload or b"") for record in records)) > _MAX_PARENT_BYTES:
                raise Refused(
                    413, "run_too_large", f"Only a run of up to {_MAX_PARENT_BYTES} bytes can be forked or retried."
                )
            with _readable(id):
                is_huge = len(records[-1].payload or b"") > HUGE_BYTES
                await run_in_thread(workspace, events.extend, (it.event() for it in records), only_if=is_huge)
        if not events:
            raise not_found("run", id)
        return events
