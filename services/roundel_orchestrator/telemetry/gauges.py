"""Polls the metrics that have no event: breakers, paused runs, and the lag of work queues, timers and projections."""

import asyncio
from contextlib import suppress

from prometheus_client import Gauge

from roundel_bus import subjects
from roundel_bus.connection import NATS_ERRORS
from roundel_bus.streams import API_SECONDS, WORK
from roundel_bus.wire import Message
from roundel_bus.work import OFFER_SECONDS
from roundel_contracts.pools import DEFAULT_POOL, queue_of
from roundel_orchestrator.catalogs import ModelCatalog
from roundel_orchestrator.runs.index import SQL
from roundel_service.clock import now
from roundel_service.runtime import Runtime

_BREAKER = Gauge("roundel_model_breaker_open", "Whether a model's breaker is open on this orchestrator", ["model"])
_WAITING = Gauge("roundel_consumer_lag_calls", "Tool calls in a pool's queue that wait for a slot", ["pool"])
_QUEUED = Gauge("roundel_queue_calls", "Tool calls in a pool's queue, waiting or under way", ["pool"])
_PAUSED = Gauge("roundel_runs_paused_by_code", "Runs that a change or a bug in their workflow's code has paused")
_LATE = Gauge("roundel_timer_late_seconds", "For how long the earliest timer that has not fired has been due")
_BEHIND = Gauge("roundel_projection_lag_events", "Events that a projection has yet to take in", ["projection"])

_FOLLOWED = ("runs", "reviews", "grants", "keys")
"""The projections whose lag is reported. The others catch up only when they are queried."""


class Gauges:
    def __init__(self, runtime: Runtime, models: ModelCatalog) -> None:
        self._runtime = runtime
        self._models = models

    async def read(self) -> None:
        _BREAKER.clear()
        for name, model in self._models.pool.models.items():
            _BREAKER.labels(name).set(model.breaker == "open")
        log = self._runtime.log
        head = await log.head()
        for name in _FOLLOWED:
            _BEHIND.labels(name).set(max(0, head - max(log.epoch, (await log.cursor(name))[0])))
        ((paused, late),) = await self._runtime.database.rows(SQL["runs_held_up"], now())
        _PAUSED.set(paused)
        _LATE.set(late)
        jetstream = self._runtime.bus.client.jsm(timeout=API_SECONDS)
        backlogs = await self._backlogs()
        for pool in (DEFAULT_POOL, *self._runtime.configuration.pools):
            with suppress(*NATS_ERRORS):  # A pool that has never had a worker has no consumer.
                consumer = await jetstream.consumer_info(WORK, queue_of(pool))
                untaken = consumer.num_pending or 0
                _QUEUED.labels(pool).set(untaken + (consumer.num_ack_pending or 0))
                taken = sum(int(each.data) for each in backlogs if each.subject == subjects.backlog(queue_of(pool)))
                _WAITING.labels(pool).set(untaken + taken)

    async def _backlogs(self) -> list[Message]:
        """The latest offer of each worker whose calls wait for a slot."""
        bus, offers = self._runtime.bus, dict[str, Message]()
        with suppress(*NATS_ERRORS):
            listening = await bus.listen(subjects.backlog("*"), lambda offer: offers.update({offer.reply: offer}))
            await asyncio.sleep(OFFER_SECONDS * 10)
            await bus.stop(listening)
        return list(offers.values())
