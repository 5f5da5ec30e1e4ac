"""The tools and strategies of all pools. Each keeps its list in Postgres, so that runs can use it while it is away."""

import asyncio

from roundel_contracts.pools import DEFAULT_POOL
from roundel_contracts.requests import ListTools, ToolListing
from roundel_contracts.views import StrategyView
from roundel_service.runtime import Runtime
from roundel_tools.claims import SQL
from roundel_tools.registry import ToolRegistry


class PoolListings:
    """Stores the tool lists of this worker's pools, and lists the tools of all pools."""

    def __init__(self, runtime: Runtime, registry: ToolRegistry) -> None:
        self._runtime = runtime
        self._registry = registry
        self._kept: tuple[int, object, object] | None = None
        self._lock = asyncio.Lock()

    async def keep(self) -> None:
        """Stores the lists of this worker's pools, if they have changed or Postgres was restored."""
        async with self._lock:
            tools, strategies = self._registry.tools, self._strategies()
            if self._runtime.configuration.pools and self._kept != (
                basis := (self._runtime.log.epoch, tools, strategies)
            ):
                for pool in self._registry.pools:
                    specs = tuple(tool.spec for tool in tools.values() if (tool.spec.pool or DEFAULT_POOL) == pool)
                    listing = ToolListing(items=specs, strategies=strategies if pool == DEFAULT_POOL else ()).to_bytes()
                    await self._runtime.database.rows(SQL["keep_pool_listing"], pool, listing)
                self._kept = basis

    async def list(self, query: ListTools) -> ToolListing:
        """Every worker gives the same. A pool's tool replaces one of the default pool, as it may a built-in."""
        registry, pools = self._registry, self._runtime.configuration.pools
        specs, strategies = [tool.spec for tool in registry.tools.values()], self._strategies()
        if others := [pool for pool in (DEFAULT_POOL, *pools) if pool not in registry.pools]:
            rows = await self._runtime.database.rows(SQL["pool_listings"], others)
            kept = {row["pool"] for row in rows}
            for listing in (ToolListing.from_bytes(row["listing"]) for row in rows):
                specs += listing.items
                strategies += listing.strategies
            specs += (spec for spec in registry.outlines if spec.pool not in kept)
        by_name = {spec.name: spec for spec in sorted(specs, key=lambda spec: (spec.name, spec.pool or ""))}
        return ToolListing(items=tuple(by_name.values()), strategies=strategies)

    def _strategies(self) -> tuple[StrategyView, ...]:
        return self._registry.processes.catalog.strategies
