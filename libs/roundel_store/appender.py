"""Grouped appends. Whatever arrives while one commit is under way goes into the next, as one statement."""

import asyncio
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from time import monotonic
from typing import Any, NamedTuple

import asyncpg
from prometheus_client import Histogram

from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.records import Head, Record
from roundel_store.database import Connection, Database, StatementInterrupted, is_closed
from roundel_store.encryption import encrypt
from roundel_store.leases import Lease
from roundel_store.statements import SQL
from roundel_values.pieces import LARGE_BYTES

GROUP_BYTES = 1024 * 1024
GROUP_APPENDS = 256
MAX_QUEUED = 20_000
RESEND_SECONDS = 5
"""How long an append with an unknown outcome is resent, before its caller gets `outcome_unknown`."""

_LINGER_SECONDS = 1.0
_NONE = (None, None)
_TIME = attrgetter("time")
_BAD_DATA = (
    ValueError,
    asyncpg.DataError,
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.ProgramLimitExceededError,
)

_COMMIT_SECONDS = Histogram("roundel_append_seconds", "Time of one grouped commit")


class StreamConflict(Exception):
    """Another writer has appended to the stream. Read it again and decide again."""


class LeaseLost(Exception):
    """The writer's lease has ended, so another process may write to the stream."""


class KeyTaken(Exception):
    """Another stream began with this idempotency key."""


class SeriesPositionTaken(Exception):
    """Another stream has this position in the series."""


_REFUSALS = {-1: StreamConflict, -2: LeaseLost, -3: KeyTaken, -4: SeriesPositionTaken}


class SeriesPosition(NamedTuple):
    series: bytes
    nth: int


class StreamKey(NamedTuple):
    key: bytes
    digest: str


@dataclass(slots=True)
class _Append:
    head: Head
    records: Sequence[Record]
    lease: Lease | None
    key: StreamKey | None
    place: SeriesPosition | None
    size: int
    done: "asyncio.Future[int]" = field(default_factory=asyncio.Future)
    unknown_since: float | None = None


class Appender:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._queue: deque[_Append] = deque()
        self._arrived: asyncio.Future[None] | None = None
        self._timer_set = False
        self._writer: asyncio.Task[None] | None = None

    async def append(
        self,
        head: Head,
        records: Sequence[Record],
        lease: Lease | None,
        key: StreamKey | None,
        place: SeriesPosition | None = None,
    ) -> None:
        """Commit the records, whose blobs are stored already, and set their positions."""
        if len(self._queue) >= MAX_QUEUED:
            raise Refused(429, "overloaded", "Too many writes are waiting for Postgres. Try again shortly.")
        size = sum([each for record in records if (each := len(record.payload or b"")) <= LARGE_BYTES])
        append = _Append(head, records, lease, key, place, size)
        self._queue.append(append)
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())
        self._wake()
        first = await append.done
        if first < 0:
            raise _REFUSALS[first]
        for offset, record in enumerate(records):
            record.position = first + offset

    def close(self) -> None:
        if self._writer:
            self._writer.cancel()

    async def _write(self) -> None:
        while self._queue:
            try:
                async with self._database.connection() as connection:
                    while self._queue or await self._linger():
                        if self._queue:
                            await self._commit(connection, self._next_group())
            except StatementInterrupted as error:
                self._give_up(error, unsent_too=False)
            except Exception as error:
                self._give_up(error, unsent_too=True)
                await asyncio.sleep(0.1)

    async def _linger(self) -> bool:
        """Keep the connection for a moment, so that under a steady load no commit queues behind readers."""
        self._arrived = asyncio.Future()
        if is_first := not self._timer_set:  # One timer serves many waits, since setting one for each costs too much.
            self._timer_set = True
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._timer_fired)
        await self._arrived
        return bool(self._queue) or not is_first

    def _timer_fired(self) -> None:
        self._timer_set = False
        self._wake()

    def _wake(self) -> None:
        if self._arrived and not self._arrived.done():
            self._arrived.set_result(None)

    def _next_group(self) -> list[_Append]:
        group = [self._queue.popleft()]
        size = group[0].size
        while self._queue and len(group) < GROUP_APPENDS and size + self._queue[0].size <= GROUP_BYTES:
            size += self._queue[0].size
            group.append(self._queue.popleft())
        return group

    async def _commit(self, connection: Connection, group: list[_Append]) -> None:
        if is_closed(connection):
            self._queue.extendleft(reversed(group))
            raise StatementInterrupted("The connection to Postgres closed.", "database_unavailable")
        try:
            await self._send(connection, group)
        except BaseException:
            # An error says nothing of whether it committed. The same bytes go again, and the hash will tell.
            unanswered = [append for append in group if not append.done.done()]
            for append in unanswered:
                append.unknown_since = append.unknown_since or monotonic()
            self._queue.extendleft(reversed(unanswered))
            raise

    async def _send(self, connection: Connection, group: list[_Append]) -> None:
        began = monotonic()
        try:
            requests, events, firsts = _arguments(group)
            outcomes = await connection.fetchval(SQL["append"], requests, events)
        except _BAD_DATA as error:
            if len(group) == 1:
                _settle(group[0], error)
                return
            await self._send(connection, group[: len(group) // 2])
            await self._send(connection, group[len(group) // 2 :])
            return
        _COMMIT_SECONDS.observe(monotonic() - began)
        for append, first in zip(group, firsts, strict=True):
            _settle(append, outcomes[first])

    def _give_up(self, error: Exception, *, unsent_too: bool) -> None:
        """Fail the appends that were never sent, if `unsent_too`. Those that were sent get `RESEND_SECONDS` more."""
        for append in self._queue:
            if append.unknown_since is None and unsent_too:
                _settle(append, error)
            elif append.unknown_since and monotonic() - append.unknown_since > RESEND_SECONDS:
                _settle(append, Unavailable(_UNKNOWN, "outcome_unknown"))
        self._queue = deque(append for append in self._queue if not append.done.done())


_UNKNOWN = "Postgres stopped answering, and this may or may not have been stored. Send it again to be sure."


def _settle(append: _Append, outcome: int | Exception) -> None:
    if append.done.done():
        return
    if isinstance(outcome, Exception):
        append.done.set_exception(outcome)
    else:
        append.done.set_result(outcome)


def _arguments(group: list[_Append]) -> tuple[list[tuple[Any, ...]], list[tuple[Any, ...]], list[int]]:
    """The rows of `append_request` and `new_event` for a group, and the index of each append's first request.

    An append has a request for each time among its events. The later ones stand or fall with the first.
    """
    requests: list[tuple[Any, ...]] = []
    events, firsts = [], []
    for append in group:
        firsts.append(len(requests))
        head, trace = append.head, trace_of(append.records[0])
        conditions = (*(append.lease or _NONE), *(append.key or _NONE), *(append.place or _NONE))
        for time, together in groupby(append.records, _TIME):
            last = (records := list(together))[-1]
            requests.append((last.stream, last.workspace, time, trace, *head, len(records), last.hash, *conditions))
            events += [as_new_event(len(requests), nth, record) for nth, record in enumerate(records)]
            head = last.head
    return requests, events, firsts


def as_new_event(request: int, nth: int, r: Record) -> tuple[Any, ...]:
    size = r.left_out or len(r.payload or b"")
    digest, payload = (b"", r.payload) if size <= LARGE_BYTES else (r.digest, None)
    salt = r.salt and encrypt(r.salt)
    if salt is not r.salt:  # Postgres cannot work out the digest of what is encrypted.
        digest, payload = r.digest, payload and encrypt(payload)
    return request, nth, size, r.version, r.type, r.step, r.actor, salt, digest, r.hash, payload


def trace_of(record: Record) -> bytes | None:
    return bytes.fromhex(record.traceparent[3:].replace("-", "")) or None
