"""What runs can use: the tools and strategies that the workers list, and the project's models."""

import asyncio
from collections.abc import Mapping
from time import monotonic

import structlog

from roundel_contracts.conversation import ToolSpec
from roundel_contracts.models import ModelView
from roundel_contracts.problems import Refused
from roundel_contracts.requests import ListModels, ListStrategies, ListTools
from roundel_contracts.views import Page, StrategyView
from roundel_core.strategies import BUILT_IN
from roundel_core.tool_calls import pool_of
from roundel_models.pool import ModelPool
from roundel_project.contexts import decision_context
from roundel_service.runtime import Runtime

logger = structlog.get_logger()


class ToolCatalog:
    """Caches the tools' specs and the users' strategies, so that runs can start while the tools service is away."""

    def __init__(self, runtime: Runtime) -> None:
        self.strategies = BUILT_IN
        """The built-in strategies and the users' own, as of the last refresh."""
        self._runtime = runtime
        self._tools: dict[str, ToolSpec] | None = None
        self._asked_at = 0.0
        self._lock = asyncio.Lock()

    def pool_of(self, tool: str, pinned: Mapping[str, ToolSpec]) -> str:
        return pool_of(tool, self._tools or {}, pinned, self._runtime.configuration.pools)

    async def tools(self) -> dict[str, ToolSpec]:
        """Return the tools' specs by name. The same object is returned until a tool changes."""
        return self._tools or await self.refresh()

    async def list_strategies(self, query: ListStrategies) -> Page[StrategyView]:
        await self.refresh()
        return Page[StrategyView](items=tuple(each for _, each in sorted(self.strategies.items())))

    async def refresh(self) -> dict[str, ToolSpec]:
        wanted_at = monotonic()
        async with self._lock:
            if self._tools is None or self._asked_at < wanted_at:
                self._asked_at = monotonic()
                try:
                    page = await self._runtime.asker.ask(ListTools(), timeout=2)
                except Refused:
                    if self._tools is None:
                        raise
                else:
                    self.strategies = BUILT_IN | {each.name: each for each in page.strategies}
                    if (tools := {tool.name: tool for tool in page.items}) != self._tools:
                        self._tools = tools
            assert self._tools is not None
            return self._tools


class ModelCatalog:
    """The project's models and the core's decision context, reloaded whenever the project's files change."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._use_models(ModelPool(runtime.configuration.models, runtime.scrubber()))

    async def reload(self) -> None:
        """Reload the models in a thread, since the registry of prices may have to be imported."""
        runtime = self._runtime
        self._use_models(
            await asyncio.to_thread(ModelPool, runtime.configuration.models, runtime.scrubber(), self.pool)
        )

    async def list_models(self, query: ListModels) -> Page[ModelView]:
        return Page[ModelView](items=tuple(self.pool.views()))

    def _use_models(self, pool: ModelPool) -> None:
        settings = self._runtime.settings
        self.pool = pool
        self.decision_context = decision_context(pool.models, settings, _log_failure)


def _log_failure(what: str, error: Exception) -> None:
    logger.error("extension_failed", what=what, exc_info=error)
