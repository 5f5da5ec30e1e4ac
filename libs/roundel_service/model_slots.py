"""Gives each model call its turn: fairly, and within the limits that the model has for the whole deployment.

A model with none is counted in this process alone. Otherwise the process leases its slots in Postgres. While no other
waits, it keeps them from call to call at no cost; and when one does, each slot that comes free is dealt out anew.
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

_LOOK_SECONDS = 0.25
_SENDING_SECONDS = 5
"""A request may take so long to reach its provider, and its minute counts from then."""
_UNLISTED = ModelConfig(provider="")

_WAITING = Gauge("roundel_model_calls_waiting", "Calls that wait here for a slot or for a model's rate", ["model"])

logger = structlog.get_logger()


@dataclass(eq=False, slots=True)
class ModelSlot:
    """One call's turn. Its holder says what came of it, so that the model's rates count what was really used."""

    tokens: int
    """Set aside for it."""
    sent: bool = False
    usage: Usage | None = None
    granted: "asyncio.Future[None]" = field(default_factory=asyncio.Future)
    charged: tuple[float, float] | None = None
    """When it was charged to the rates, by Postgres's clock and by the monotonic one."""


class ModelSlots:
    """Use it as a context manager, which at its end gives back what the process has leased."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._holder = token_hex(6)
        self._tasks = Tasks()
        self._models: dict[str, _Slots] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        subscription = await self._runtime.bus.listen(subjects.MODEL_SLOTS, self._take_hint)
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
        """For a prompt of so many tokens, and an answer of at most so many. Raises `ModelError` if it can never fit."""
        if (slots := self._models.get(model)) is None:
            slots = self._models[model] = _Slots(self._runtime, model, self._holder, self._tasks)
        if (most := slots.config.tokens_per_minute) and prompt > most:
            what = f"The prompt has about {prompt} tokens, and {model} takes {most} a minute (tokens_per_minute)."
            raise ModelError(ErrorClass.QUOTA, what, advice="Raise that, or give the agent less to read.")
        turn = ModelSlot(prompt + (answer or 0))
        slots.join(workspace, run, turn)
        try:
            await turn.granted
            yield turn
        finally:
            slots.leave(turn)

    async def call(
        self,
        pool: ModelPool,
        exchange: ModelExchange,
        on_text: OnText,
        workspace: str,
        run: str,
        load: Callable[[Prompt], Awaitable[Prompt]] | None = None,
    ) -> ModelCompleted | ModelFailed:
        """`pool.call`, in its turn. `load` fills in the prompt's files, so that a call which waits holds none."""
        model, most = exchange.prompt.model, exchange.prompt.settings.max_output_tokens
        if (served := pool.models.get(model)) and served.config.has_rates:
            with suppress(Exception):  # The call will say what is wrong.
                await served.load()  # Or the request would be sent long after the moment that it is charged to.
        try:
            async with self.acquire(model, workspace, run, exchange.tokens, most) as turn:
                if load:
                    exchange.prompt = await load(exchange.prompt)
                try:
                    outcome = await pool.call(exchange, on_text)
                finally:
                    turn.sent = exchange.sent
                turn.usage = outcome.usage
                return outcome
        except ModelError as error:
            return pool.failed(exchange, error.failure, billed=False)

    def _take_hint(self, message: Message) -> None:
        holder, _, model = message.data.decode().partition(" ")
        if holder != self._holder and model in self._models:
            self._models[model].changed.set()


class _Slots:
    """One model's calls in this process. They are counted through a change of its configuration."""

    def __init__(self, runtime: Runtime, model: str, holder: str, tasks: Tasks) -> None:
        self._runtime, self._model, self._holder, self._tasks = runtime, model, holder, tasks
        self._waiting = FairQueue[ModelSlot]()
        self._running: set[ModelSlot] = set()
        self._corrections: list[Charge] = []
        self._kept, self._kept_until = 0, 0.0
        """The leased slots that it may fill by itself."""
        self._used_at = 0.0
        self._leasing = self._closed = False
        self.changed = asyncio.Event()
        _WAITING.labels(model).set_function(self._waiting.__len__)

    @property
    def config(self) -> ModelConfig:
        return self._runtime.configuration.models.get(self._model, _UNLISTED)

    def join(self, workspace: str, run: str, turn: ModelSlot) -> None:
        self._waiting.add(workspace, run, turn)
        self._fill()
        if self._waiting and self.config.is_limited and not (self._kept and len(self._waiting) > 1):
            self._lease()

    def leave(self, turn: ModelSlot) -> None:
        self._waiting.discard(turn)
        self._running.discard(turn)
        if turn.charged:
            self._corrections += _corrections(turn, *turn.charged)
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

    def _begin(self, turn: ModelSlot) -> None:
        self._running.add(turn)
        if not turn.granted.cancelled():  # Then it is about to leave.
            turn.granted.set_result(None)

    def _lease(self) -> None:
        self.changed.set()
        if not (self._leasing or self._closed):
            self._leasing = True
            self._tasks.start(self._keep_lease())

    async def _keep_lease(self) -> None:
        """For as long as there are calls, and a moment more."""
        beat = min(1, self._runtime.settings.lease_seconds / 4)
        while self.config.is_limited:
            self.changed.clear()
            try:
                has_a_part = await self._settle(expects_more=monotonic() < self._used_at + beat and not self._closed)
                if self._closed or not (has_a_part or self.changed.is_set()):
                    break
            except Exception as error:
                if not isinstance(error, Refused):
                    logger.exception("model_slots_broken", model=self._model)
                await asyncio.sleep(_LOOK_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_SECONDS if self._waiting else beat):
                    await self.changed.wait()
        self._leasing, self._kept = False, 0
        self._fill()

    async def _settle(self, *, expects_more: bool) -> bool:
        """Read the model's record, take this process's part, and write that unless another was quicker."""
        database, asked_at, lease_seconds = self._runtime.database, monotonic(), self._runtime.settings.lease_seconds
        ((now, old),) = await database.rows(SQL["read_shares"], self._model)
        config, sizes = self.config, self._waiting.sizes
        orders = {workspace: tee(self._waiting.in_order(workspace)) for workspace in sizes}
        most = config.tokens_per_minute or 0
        waiting = {name: (sizes[name], (min(it.tokens, most) for it in orders[name][0])) for name in sizes}
        demand = Demand(self._holder, len(self._running), waiting, self._corrections, expects_more)
        grant = allocate(Shares.from_bytes(old or b"{}"), demand, config, now, lease_seconds)
        turns = [turn for name, calls in grant.calls.items() for turn in islice(orders[name][1], calls)]
        corrected, self._corrections, mine = self._corrections, [], grant.shares.holders.get(self._holder)
        if (new := grant.shares.to_bytes()) != old:
            self._kept = 0  # It may be giving some away.
            if not await database.rows(SQL["write_shares"], self._model, old, new):
                self._corrections[:0] = corrected
                self.changed.set()
                return True
            if grant.shares.holders.keys() - {self._holder} and any(it.waiting for it in grant.shares.holders.values()):
                self._runtime.bus.tell(subjects.MODEL_SLOTS, f"{self._holder} {self._model}".encode())
        self._kept_until = asked_at + mine.expires - now if mine else 0
        self._kept = mine.slots if mine and grant.keeps_slots else 0
        for turn in turns:
            turn.tokens, turn.charged = min(turn.tokens, most), (now, asked_at) if config.has_rates else None
            if turn in self._waiting and monotonic() < self._kept_until:
                self._waiting.take(turn)
                self._begin(turn)
            elif turn.charged:
                self._corrections += _corrections(turn, *turn.charged)
                turn.charged = None
        if self._waiting:
            self._fill()
        return bool(mine or self._waiting)


def _corrections(turn: ModelSlot, at: float, since: float) -> list[Charge]:
    """They put what a call has used in the place of what was set aside for it."""
    refund, took = Charge(int(at), -1, -turn.tokens), monotonic() - since
    if not turn.sent:
        return [refund]
    used = turn.usage.input_tokens + turn.usage.output_tokens if turn.usage else turn.tokens
    sent = Charge(int(at + min(took, _SENDING_SECONDS)), 1, min(used, turn.tokens))
    return [refund, sent, Charge(int(at + took), 0, used - sent.tokens)]
