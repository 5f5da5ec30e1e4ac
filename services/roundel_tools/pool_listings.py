"""The tools of all pools. Each pool keeps its own list in Postgres, so that runs can use it while it is away."""

import asyncio

from roundel_contracts.conversation import ToolSpec
from roundel_contracts.pools import DEFAULT_POOL
from roundel_contracts.requests import ListTools
from roundel_contracts.views import Page
from roundel_service.runtime import Runtime
from roundel_tools.claims import SQL
from roundel_tools.registry import ToolRegistry


class PoolListings:
    """Stores the tool lists of this worker's pools, and lists the tools of all pools."""

    def __init__(self, runtime: Runtime, registry: ToolRegistry) -> None:
        self._runtime = runtime
        self._registry = registry
        self._kept: tuple[int, object] | None = None
        self._lock = asyncio.Lock()

    async def keep(self) -> None:
        """Stores the lists of this worker's pools, if they have changed or Postgres was restored."""
        async with self._lock:
            tools = self._registry.tools
            if self._runtime.configuration.pools and self._kept != (basis := (self._runtime.log.epoch, tools)):
                for pool in self._registry.pools:
                    specs = tuple(tool.spec for tool in tools.values() if (tool.spec.pool or DEFAULT_POOL) == pool)
                    listing = Page[ToolSpec](items=specs).to_bytes()
                    await self._runtime.database.rows(SQL["keep_pool_listing"], pool, listing)
                self._kept = basis

    async def list(self, query: ListTools) -> Page[ToolSpec]:
        """Every worker gives the same. A pool's tool replaces one of the default pool, as it may a built-in."""
        registry, pools = self._registry, self._runtime.configuration.pools
        specs = [tool.spec for tool in registry.tools.values()]
        if others := [pool for pool in (DEFAULT_POOL, *pools) if pool not in registry.pools]:
            rows = await self._runtime.database.rows(SQL["pool_listings"], others)
            kept = {row["pool"] for row in rows}
            specs += (spec for row in rows for spec in Page[ToolSpec].from_bytes(row["listing"]).items)
            specs += (spec for spec in registry.outlines if spec.pool not in kept)
        by_name = {spec.name: spec for spec in sorted(specs, key=lambda spec: (spec.name, spec.pool or ""))}
        return Page[ToolSpec](items=tuple(by_name.values()))
