"""Makes the graph's model calls: within a workspace's cap and the model's limits, and recorded for usage."""

from functools import partial

from roundel_contracts.access import RUNTIME, Caller
from roundel_contracts.events import Payload
from roundel_contracts.events.graph import GRAPH, GraphAsked, stream_of
from roundel_contracts.events.run import ModelCompleted, ModelFailed
from roundel_contracts.records import Head
from roundel_memory.graph.sources import SQL
from roundel_models.pool import Exchange, Pool
from roundel_service.model_slots import ModelSlots
from roundel_service.runtime import Runtime
from roundel_service.tasks import retry_while_unavailable


class Capped(Exception):
    """The workspace has had its calls for today."""


class ModelCalls:
    def __init__(self, runtime: Runtime, slots: ModelSlots) -> None:
        self._runtime = runtime
        self._slots = slots

    async def make(self, workspace: str, pool: Pool, exchange: Exchange) -> ModelCompleted | ModelFailed:
        """Raises `Capped`. A call counts towards the cap before it is made, so no crash or other replica passes it."""
        runtime = self._runtime
        if not await runtime.database.rows(
            SQL["count_call"], workspace, runtime.configuration.memory.graph.calls_per_day
        ):
            raise Capped
        outcome = await self._slots.call(pool, exchange, exchange.pieces.append, workspace, GRAPH)

        async def decide(head: Head) -> tuple[list[Payload], None]:
            return [GraphAsked(model=outcome.model, usage=outcome.usage)], None

        if exchange.sent:
            caller = Caller(workspace=workspace, principal=RUNTIME)
            await retry_while_unavailable(partial(runtime.transact, stream_of(workspace), caller, decide))
        return outcome
