"""The signals that are kept for runs to take, and the projection of the steps that wait for one."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import timedelta
from hashlib import sha256

from roundel_contracts.base import Instant
from roundel_contracts.events.waits import SignalAwaited, SignalCancelled, SignalReceived
from roundel_contracts.ids import shard_of
from roundel_contracts.records import Record
from roundel_contracts.requests import Done
from roundel_contracts.requests.signals import DeleteSignal, ListSignals
from roundel_contracts.signals import NewSignal, Signal
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_service.clock import now
from roundel_service.runtime import Runtime
from roundel_store.appender import StreamKey
from roundel_store.attachments import held_for
from roundel_store.database import Connection
from roundel_store.encryption import decrypt, encrypt
from roundel_store.projections import Projection
from roundel_store.statements import statements

SQL = statements(__file__)


class Mailbox:
    """Stores signals until a run takes them or they expire."""

    def __init__(self, runtime: Runtime) -> None:
        self._database = runtime.database
        self._settings = runtime.settings
        self.waits = Projection(runtime.log, "signal_waits", ["signal.*"], _apply)

    async def next_for(
        self, workspace: str, run: str, awaited: Mapping[int, SignalAwaited]
    ) -> tuple[SignalReceived, StreamKey] | None:
        """Return the oldest signal that a run waits for, and a key that only one commit can use to take it."""
        waits = list(awaited), [it.name for it in awaited.values()], [it.key for it in awaited.values()]
        for row in await self._database.rows(SQL["next_for"], workspace, run, *waits, self._expired_by()):
            fields = {key: row[key] for key in ("id", "name", "key", "run", "sent_by", "sent_at")}
            data = NewSignal.from_bytes(decrypt(row["data"])).data
            return SignalReceived(request_seq=row["seq"], data=data, **fields), StreamKey(row["claim"], row["digest"])
        return None

    async def taken(self, key: StreamKey) -> None:
        await self._database.rows(SQL["delete_taken"], key.key)

    async def put_back(self, workspace: str, run: str, taken: SignalReceived) -> None:
        """Store a taken signal again, under its id and ahead of the others. A second call changes nothing."""
        start = bytes.fromhex(taken.id.removeprefix("sig_"))
        claim = start + sha256(f"{run} {taken.request_seq}".encode()).digest()[len(start) :]
        new = NewSignal(name=taken.name, data=taken.data, key=taken.key, run=taken.run)
        about = taken.id, workspace, new.name, new.key, new.run, encrypt(new.to_bytes()), taken.sent_by, taken.sent_at
        await self._database.rows(SQL["put_back"], claim, *about, run, start, held_for(new.to_bytes()))

    async def runs_that_wait(self, workspace: str, signal: NewSignal) -> list[str]:
        """Return a few of the runs that wait for a signal's key, longest waiting first."""
        await self.waits.catch_up()
        return [row[0] for row in await self._database.rows(SQL["runs_that_wait"], workspace, signal.name, signal.key)]

    async def runs_with_pending_signal(self, shards: Collection[int]) -> list[str]:
        """Return the runs that wait for a signal that is already stored, as after a crash between the two."""
        await self.waits.catch_up()
        await self._database.rows(SQL["purge"], self._expired_by(), None)
        return [row[0] for row in await self._database.rows(SQL["runs_with_pending_signal"], list(shards))]

    async def forget_waits(self, run: str) -> None:
        """Delete an ended run's waits. A run that Roundel had to halt may not have cancelled them."""
        await self._database.rows(SQL["remove_waits_of"], run)

    async def forget(self, workspace: str, run: str) -> None:
        """Delete an erased run's signals and waits."""
        await self._database.rows(SQL["purge"], self._expired_by(), run)
        await self.waits.catch_up()
        await self.forget_waits(run)

    async def page(self, query: ListSignals) -> Page[Signal]:
        rows = await self._database.rows(SQL["list"], query.workspace, query.after, self._expired_by(), query.limit + 1)
        items = tuple(Signal.model_validate(dict(row)) for row in rows[: query.limit])
        return Page[Signal](items=items, next=str(rows[-2]["position"]) if len(rows) > query.limit else None)

    async def delete(self, command: DeleteSignal) -> Done:
        if not await self._database.rows(SQL["delete"], command.workspace, command.id):
            raise not_found("signal", command.id)
        return Done(changed=True)

    def _expired_by(self) -> Instant:
        return now() - timedelta(days=self._settings.signal_days)


async def _apply(connection: Connection, records: list[Record]) -> None:
    begun, ended = [], []
    for record in (each for each in records if each.payload is not None):
        with suppress(ValueError):  # An unreadable event must not block other runs.
            match record.event().data:
                case SignalAwaited(name=name, key=key):
                    where = record.stream, record.seq, record.position, shard_of(record.stream), record.workspace
                    begun.append((*where, name, key))
                case SignalReceived(request_seq=seq) | SignalCancelled(request_seq=seq):
                    ended.append((record.stream, seq))
    for statement, rows in (("add_waits", begun), ("remove_waits", ended)):
        if rows:
            await connection.execute(SQL[statement], *zip(*rows, strict=True))
