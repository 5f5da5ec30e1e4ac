"""Brings signals and waits together, whichever comes first.

A sender keeps its signal and then looks for waits. A run commits its wait and then looks for signals. So at least one
sees the other, and a sweep makes up for a crash in between.
"""

from contextlib import suppress
from functools import partial
from hashlib import sha256
from secrets import token_hex

from roundel_contracts.events import Event
from roundel_contracts.events.waits import SignalAwaited
from roundel_contracts.ids import shard_of
from roundel_contracts.problems import Refused
from roundel_contracts.requests import Done
from roundel_contracts.requests.signals import SendSignal, TakeSignals
from roundel_contracts.signals import MAX_SIGNAL_BYTES, NewSignal, Signal
from roundel_core.error_messages import not_found
from roundel_core.kernel import inputs
from roundel_core.kernel.progress import ENDINGS
from roundel_core.kernel.run import RunState
from roundel_orchestrator.runs.cache import CachedRun
from roundel_orchestrator.runs.host import RunHost
from roundel_orchestrator.runs.shards import ShardLeases
from roundel_orchestrator.signals.mailbox import SQL, Mailbox
from roundel_service.clock import now
from roundel_service.runtime import Runtime
from roundel_service.tasks import retry_while_unavailable
from roundel_service.thread_pool import run_in_thread
from roundel_store.attachments import held_for
from roundel_store.database import Row
from roundel_store.encryption import encrypt
from roundel_store.log import Stream
from roundel_values.json_values import digest, is_larger_than
from roundel_values.pieces import LARGE_BYTES

_OFFER_SECONDS = 2


class SignalDelivery:
    """Stores sent signals, and wakes the runs that wait for them."""

    def __init__(self, runtime: Runtime, mailbox: Mailbox, host: RunHost, shards: ShardLeases) -> None:
        self._runtime = runtime
        self._mailbox = mailbox
        self._host = host
        self._shards = shards

    async def send(self, command: SendSignal) -> Signal:
        new, workspace = command.new, command.caller.workspace
        # No workspace's name has a line break, so this is the key of no run or vote.
        claim = sha256(f"signal\n{workspace}\n{command.idempotency_key or token_hex(16)}".encode()).digest()
        signal = Signal(**dict(new), id=f"sig_{claim[:12].hex()}", sent_by=command.caller.actor, sent_at=now())
        body_digest = await run_in_thread(workspace, digest, dict(new), only_if=is_larger_than(new.data, LARGE_BYTES))
        known = await self._find(claim)
        if known["digest"] is None:
            async with self._runtime.attachments.store_for_request(workspace, new, "data") as with_references:
                await self._store(workspace, claim, body_digest, signal, with_references)
            known = await self._find(claim)
        if known["digest"] is None:
            limit = f"{self._runtime.settings.max_signals} signals (ROUNDEL_MAX_SIGNALS)"
            raise Refused(429, "too_many_signals", f"The workspace keeps {limit} that no run has taken. Delete some.")
        if known["digest"] not in (body_digest, "") and not command.any_body:  # Erasure empties it.
            raise Refused(409, "idempotency_key_reused", "This Idempotency-Key sent another signal. Use a new key.")
        signal = signal.model_copy(update={key: known[key] for key in ("sent_by", "sent_at") if known[key]})
        with suppress(Refused):  # The signal is stored, so the sweep will deliver it.
            for run in [new.run] if new.run else await self._mailbox.runs_that_wait(workspace, new):
                if known["taken_by"]:
                    break
                await self._runtime.asker.ask(TakeSignals(run=run), timeout=_OFFER_SECONDS)
                known = await self._find(claim)
        return signal.model_copy(update={"taken_by": known["taken_by"]})

    async def take(self, command: TakeSignals) -> Done:
        is_open: list[bool] = []
        changed = await self._host.submit(command.run, inputs.Wake(), observe=lambda run: is_open.append(not run.ended))
        if not (changed or any(is_open)):
            await self._mailbox.forget_waits(command.run)
        return Done(changed=changed)

    async def sweep(self) -> None:
        for run in await self._mailbox.runs_with_pending_signal(self._shards.held):
            with suppress(Refused):
                await self.take(TakeSignals(run=run))

    def on_commit(self, cached: CachedRun, run: RunState, events: list[Event]) -> None:
        if run.awaited and any(type(event.data) is SignalAwaited for event in events):
            self._host.tasks.start(retry_while_unavailable(partial(self._take_if_ours, run.id)))

    def on_load(self, cached: CachedRun, run: RunState) -> None:
        """Do nothing: `sweep` finds a run that missed its signal while it was not loaded."""

    async def _take_if_ours(self, run: str) -> None:
        if shard_of(run) in self._shards.held:
            await self.take(TakeSignals(run=run))

    async def _find(self, claim: bytes) -> Row:
        return (await self._runtime.database.rows(SQL["by_claim"], claim))[0]

    async def _store(self, workspace: str, claim: bytes, body_digest: str, signal: Signal, new: NewSignal) -> None:
        if len(data := new.to_bytes()) > MAX_SIGNAL_BYTES:
            detail = f"A signal may have {MAX_SIGNAL_BYTES} bytes, and this has {len(data)}."
            raise Refused(413, "signal_too_large", f"{detail} Send an id, and fetch the rest in a tool.")
        if new.run:
            await self._require_open(workspace, new.run)
        about = signal.id, workspace, new.name, new.key, new.run, encrypt(data), signal.sent_by, signal.sent_at
        await self._runtime.database.rows(
            SQL["keep"], claim, body_digest, *about, self._runtime.settings.max_signals, held_for(data)
        )

    async def _require_open(self, workspace: str, run: str) -> None:
        log = self._runtime.log
        if not (last := (await log.stream_head(Stream(workspace, run))).seq):
            raise not_found("run", run)
        if status := ENDINGS.get((await log.read_each([(run, last)]))[0].type):
            raise Refused(409, "run_ended", f"The run has ended already, as {status}, so it takes no signal.")
