"""What the operator's files and installed packages give the decider: models, rules and compressors."""

import asyncio

import structlog

from roundel_contracts.models import ModelView
from roundel_contracts.requests import ListModels
from roundel_contracts.views import Page
from roundel_models.pool import ModelPool
from roundel_project.extensions import decision_context
from roundel_service.runtime import Runtime

logger = structlog.get_logger()


class Extensions:
    """The project's models, loaded again whenever its files change."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._use_models(ModelPool(runtime.configuration.models, runtime.scrubber()))

    async def reload(self) -> None:
        """Load them again, in a thread, since the registry of prices may have to be imported."""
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
