"""Admits model calls fairly, within the limits that each model has for the whole deployment.

A model without limits is counted in this process alone. Otherwise the process leases its slots in Postgres. While no
other process waits, it reuses them at no cost; when one does, each slot that comes free is allocated again.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice, tee
from secrets import token_hex
from time import monotonic

import structlog
from prometheus_client import Gauge

from roundel_bus import subjects
from roundel_bus.wire import Message
from roundel_contracts.conversation import Prompt, Usage
from roundel_contracts.events.run import ModelCompleted, ModelFailed
from roundel_contracts.models import DEFAULT_CONCURRENCY, ModelConfig
from roundel_contracts.problems import Refused
from roundel_models.errors import ErrorClass, ModelError
from roundel_models.pool import ModelExchange, ModelPool
from roundel_models.provider import OnText
from roundel_service.fair_queue import FairQueue
from roundel_service.model_shares import Charge, Demand, Shares, allocate
from roundel_service.runtime import Runtime
from roundel_service.tasks import Tasks
from roundel_store.statements import statements

SQL = statements(__file__, "model_slots.sql")

_POLL_SECONDS = 0.25
_SENDING_SECONDS = 5
"""The longest that a request is assumed to take to reach its provider, where its minute begins."""
_UNLISTED = ModelConfig(provider="")

_WAITING = Gauge("roundel_model_calls_waiting", "Calls that wait here for a slot or for a model's rate", ["model"])

logger = structlog.get_logger()


@dataclass(eq=False, slots=True)
class ModelSlot:
    """One call's slot. The caller sets `sent` and `usage`, so that the model's rates count what was really used."""

    tokens: int
    """The tokens reserved for the call."""
    sent: bool = False
    usage: Usage | None = None
    granted: "asyncio.Future[None]" = field(default_factory=asyncio.Future)
    charged: tuple[float, float] | None = None
    """When the call was charged to the rates, by Postgres's clock and by the monotonic one."""


class ModelSlots:
    """This process's slots for all models. Use it inside `running`, which gives the leases back at its end."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._holder = token_hex(6)
        self._tasks = Tasks()
        self._models: dict[str, _Slots] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        subscription = await self._runtime.bus.listen(subjects.MODEL_SLOTS, self._on_slots_changed)
        try:
            yield
        finally:
            await self._runtime.bus.stop(subscription)
            for slots in self._models.values():
                slots.close()
            await self._tasks.finish(1)

    @asynccontextmanager
    async def acquire(
        self, model: str, workspace: str, run: str, prompt: int, answer: int | None
    ) -> AsyncIterator[ModelSlot]:
        """Wait for a slot, reserving `prompt` and `answer` tokens. Raises `ModelError` if the prompt can never fit."""
        if (slots := self._models.get(model)) is None:
            slots = self._models[model] = _Slots(self._runtime, model, self._holder, self._tasks)
        if (most := slots.config.tokens_per_minute) and prompt > most:
            what = f"The prompt has about {prompt} tokens, and {model} takes {most} a minute (tokens_per_minute)."
            raise ModelError(ErrorClass.QUOTA, what, advice="Raise that, or give the agent less to read.")
        slot = ModelSlot(prompt + (answer or 0))
        slots.join(workspace, run, slot)
        try:
            await slot.granted
            yield slot
        finally:
            slots.leave(slot)

    async def call(
        self,
        pool: ModelPool,
        exchange: ModelExchange,
        on_text: OnText,
        workspace: str,
        run: str,
        load: Callable[[Prompt], Awaitable[Prompt]] | None = None,
    ) -> ModelCompleted | ModelFailed:
        """Make `pool.call` in a slot. `load` adds the prompt's files only then, so that a waiting call holds none."""
        model, most = exchange.prompt.model, exchange.prompt.settings.max_output_tokens
        if (served := pool.models.get(model)) and served.config.has_rates:
            with suppress(Exception):  # The call will say what is wrong.
                await served.load()  # Or the request would be sent long after the moment that it is charged to.
        try:
            async with self.acquire(model, workspace, run, exchange.tokens, most) as slot:
                if load:
                    exchange.prompt = await load(exchange.prompt)
                try:
                    outcome = await pool.call(exchange, on_text)
                finally:
                    slot.sent = exchange.sent
                slot.usage = outcome.usage
                return outcome
        except ModelError as error:
            return pool.failed(exchange, error.failure, billed=False)

    def _on_slots_changed(self, message: Message) -> None:
        holder, _, model = message.data.decode().partition(" ")
        if holder != self._holder and model in self._models:
            self._models[model].changed.set()


class _Slots:
    """One model's running and waiting calls in this process. The counts survive a change of its configuration."""

    def __init__(self, runtime: Runtime, model: str, holder: str, tasks: Tasks) -> None:
        self._runtime, self._model, self._holder, self._tasks = runtime, model, holder, tasks
        self._waiting = FairQueue[ModelSlot]()
        self._running: set[ModelSlot] = set()
        self._corrections: list[Charge] = []
        self._kept, self._kept_until = 0, 0.0
        """How many leased slots this process may fill without asking Postgres, and until when."""
        self._used_at = 0.0
        self._leasing = self._closed = False
        self.changed = asyncio.Event()
        _WAITING.labels(model).set_function(self._waiting.__len__)

    @property
    def config(self) -> ModelConfig:
        return self._runtime.configuration.models.get(self._model, _UNLISTED)

    def join(self, workspace: str, run: str, slot: ModelSlot) -> None:
        self._waiting.add(workspace, run, slot)
        self._fill()
        if self._waiting and self.config.is_limited and not (self._kept and len(self._waiting) > 1):
            self._lease()

    def leave(self, slot: ModelSlot) -> None:
        self._waiting.discard(slot)
        self._running.discard(slot)
        if slot.charged:
            self._corrections += _corrections(slot, *slot.charged)
        self._fill()
        if self.config.is_limited and not self._kept:
            self._lease()

    def close(self) -> None:
        self._closed = True
        self.changed.set()

    def _fill(self) -> None:
        self._used_at, slots = monotonic(), DEFAULT_CONCURRENCY
        if self.config.is_limited:
            slots = self._kept if self._used_at < self._kept_until else 0
        while self._waiting and len(self._running) < slots:
            self._begin(self._waiting.pop())

    def _begin(self, slot: ModelSlot) -> None:
        self._running.add(slot)
        if not slot.granted.cancelled():  # Then it is about to leave.
            slot.granted.set_result(None)

    def _lease(self) -> None:
        self.changed.set()
        if not (self._leasing or self._closed):
            self._leasing = True
            self._tasks.start(self._keep_lease())

    async def _keep_lease(self) -> None:
        """Renew the lease for as long as there are calls, and a moment more."""
        renew_seconds = min(1, self._runtime.settings.lease_seconds / 4)
        while self.config.is_limited:
            self.changed.clear()
            try:
                is_active = await self._update_lease(
                    expects_more=monotonic() < self._used_at + renew_seconds and not self._closed
                )
                if self._closed or not (is_active or self.changed.is_set()):
                    break
            except Exception as error:
                if not isinstance(error, Refused):
                    logger.exception("model_slots_broken", model=self._model)
                await asyncio.sleep(_POLL_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS if self._waiting else renew_seconds):
                    await self.changed.wait()
        self._leasing, self._kept = False, 0
        self._fill()

    async def _update_lease(self, *, expects_more: bool) -> bool:
        """Allocate from the model's row, and compare-and-swap it. Return whether the process holds or wants slots."""
        database, asked_at, lease_seconds = self._runtime.database, monotonic(), self._runtime.settings.lease_seconds
        ((now, old),) = await database.rows(SQL["read_shares"], self._model)
        config, sizes = self.config, self._waiting.sizes
        orders = {workspace: tee(self._waiting.in_order(workspace)) for workspace in sizes}
        most = config.tokens_per_minute or 0
        waiting = {name: (sizes[name], (min(it.tokens, most) for it in orders[name][0])) for name in sizes}
        demand = Demand(self._holder, len(self._running), waiting, self._corrections, expects_more)
        allocation = allocate(Shares.from_bytes(old or b"{}"), demand, config, now, lease_seconds)
        admitted = [slot for name, calls in allocation.calls.items() for slot in islice(orders[name][1], calls)]
        corrected, self._corrections, mine = self._corrections, [], allocation.shares.holders.get(self._holder)
        if (new := allocation.shares.to_bytes()) != old:
            self._kept = 0  # It may be giving some away.
            if not await database.rows(SQL["write_shares"], self._model, old, new):
                self._corrections[:0] = corrected
                self.changed.set()
                return True
            if allocation.shares.holders.keys() - {self._holder} and any(
                it.waiting for it in allocation.shares.holders.values()
            ):
                self._runtime.bus.tell(subjects.MODEL_SLOTS, f"{self._holder} {self._model}".encode())
        self._kept_until = asked_at + mine.expires - now if mine else 0
        self._kept = mine.slots if mine and allocation.keeps_slots else 0
        for slot in admitted:
            slot.tokens, slot.charged = min(slot.tokens, most), (now, asked_at) if config.has_rates else None
            if slot in self._waiting and monotonic() < self._kept_until:
                self._waiting.take(slot)
                self._begin(slot)
            elif slot.charged:
                self._corrections += _corrections(slot, *slot.charged)
                slot.charged = None
        if self._waiting:
            self._fill()
        return bool(mine or self._waiting)


def _corrections(slot: ModelSlot, at: float, since: float) -> list[Charge]:
    """Return the charges that replace a call's reservation by what it really used."""
    refund, took = Charge(int(at), -1, -slot.tokens), monotonic() - since
    if not slot.sent:
        return [refund]
    used = slot.usage.input_tokens + slot.usage.output_tokens if slot.usage else slot.tokens
    sent = Charge(int(at + min(took, _SENDING_SECONDS)), 1, min(used, slot.tokens))
    return [refund, sent, Charge(int(at + took), 0, used - sent.tokens)]
