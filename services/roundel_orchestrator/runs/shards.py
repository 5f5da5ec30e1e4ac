"""Leases this orchestrator's shards. Live orchestrators share them evenly, each computing its own share."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from time import monotonic

import structlog
from nats.aio.subscription import Subscription
from prometheus_client import Gauge

from roundel_bus.responder import Responder
from roundel_contracts.ids import SHARDS
from roundel_contracts.problems import Unavailable
from roundel_contracts.requests import shard_address
from roundel_service.runtime import Runtime
from roundel_store.leases import Lease, Leases

_PRESENCE = "orchestrator-2/"
_OLD_PRESENCES = ("orchestrator/",)
"""The presence prefixes of releases that cannot read this one's events. No shard is taken until those have left."""
_NAMES = {shard_address(shard): shard for shard in range(SHARDS)}

_HELD = Gauge("roundel_shards_held", "Shards that this orchestrator holds")

logger = structlog.get_logger()


class ShardLeases:
    """Takes, renews and gives up the leases on this orchestrator's share of the shards."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._leases = Leases(runtime.database, runtime.settings.instance, runtime.settings.lease_seconds)
        self._presence: list[Lease] = []
        self._subscriptions: dict[int, Subscription] = {}
        self._valid_until = 0.0
        self._lock = asyncio.Lock()
        self.held: dict[int, Lease] = {}
        self.leaving = False
        """True while draining: all shards are given away as soon as another orchestrator can take them."""

    def attach(
        self, answerer: Responder, on_gained: Callable[[], None], on_lost: Callable[[Collection[int]], Awaitable[None]]
    ) -> None:
        self._answerer, self._on_gained, self._on_lost = answerer, on_gained, on_lost

    def lease(self, shard: int) -> Lease:
        """Return a shard's lease. Postgres fences appends; this check stops stale answers after a freeze."""
        if shard not in self.held:
            raise Unavailable("The run is moving to another orchestrator. Try again shortly.", "shard_moving")
        if monotonic() > self._valid_until:
            raise Unavailable("The orchestrator has lost touch with Postgres. Try again.", "database_unavailable")
        return self.held[shard]

    async def balance(self) -> None:
        async with self._lock:
            await self._renew()
            share = await self._share()
            if len(self.held) > share:
                await self._give_up(sorted(self.held)[share:])
            elif len(self.held) < share:
                await self._take(share - len(self.held))

    async def release(self) -> None:
        async with self._lock:
            await self._give_up(list(self.held))
            await self._leases.release(self._presence)

    async def _renew(self) -> None:
        asked_at = monotonic()
        kept = await self._leases.renew([*self.held.values(), *self._presence])
        await self._drop([shard for shard, lease in self.held.items() if lease not in kept])
        self._valid_until = asked_at + self._leases.seconds
        self._presence = [lease for lease in self._presence if lease in kept]
        if self.leaving and self._presence:
            await self._leases.release(self._presence)
        elif not self.leaving and not self._presence:
            self._presence = await self._leases.take([_PRESENCE + self._leases.holder], 1)

    async def _share(self) -> int:
        holders = await self._leases.holders()
        if any(name.startswith(_OLD_PRESENCES) for name in holders):
            return len(self.held)
        alive = sorted(who for name, who in holders.items() if name.startswith(_PRESENCE))
        if self._leases.holder not in alive:
            return 0 if alive and self.leaving else len(self.held)
        return SHARDS // len(alive) + (alive.index(self._leases.holder) < SHARDS % len(alive))

    async def _take(self, wanted: int) -> None:
        taken = await self._leases.take([name for name, shard in _NAMES.items() if shard not in self.held], wanted)
        for lease in taken:
            self._subscriptions[_NAMES[lease.name]] = await self._answerer.listen(lease.name, shared=False)
            self.held[_NAMES[lease.name]] = lease
        if taken:
            self._on_gained()
            self._report()

    async def _give_up(self, shards: list[int]) -> None:
        leases = [self.held[shard] for shard in shards]
        await self._drop(shards)
        await self._leases.release(leases)

    async def _drop(self, shards: list[int]) -> None:
        for shard in shards:
            del self.held[shard]
            await self._runtime.bus.stop(self._subscriptions.pop(shard))
        if shards:
            await self._on_lost(set(shards))
            self._report()

    def _report(self) -> None:
        _HELD.set(len(self.held))
        logger.info("shards_changed", held=len(self.held))
