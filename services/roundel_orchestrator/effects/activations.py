"""Asks workers to evaluate users' strategies. An activation has no side effects, so it is safe to repeat."""

import asyncio

from roundel_contracts.problems import Refused
from roundel_contracts.requests.workflows import EvaluateStrategy
from roundel_core.effects import activation
from roundel_core.kernel.run import RunState
from roundel_core.strategies.custom import Activation, activation_to_json, decision_from_json
from roundel_core.strategies.evaluation import strategy_failed
from roundel_core.strategies.team import StrategyDecision
from roundel_orchestrator.catalogs import ModelCatalog
from roundel_orchestrator.effects.dispatcher import Dispatch, Sender
from roundel_orchestrator.effects.workflows import WorkflowActivations
from roundel_service.runtime import Runtime
from roundel_values.backoff import Backoff

_MAX_CONCURRENT_PER_STRATEGY = 4
"""A limit for each strategy, so that one that never answers does not block the others."""
_REPLY_SECONDS = 6
_RETRIES = Backoff(0.02, 1)


class ActivationSender(Sender):
    """Sends a team's current state to its strategy, and returns the strategy's next decision."""

    def __init__(self, runtime: Runtime, models: ModelCatalog, workflows: WorkflowActivations) -> None:
        self._runtime = runtime
        self._workflows = workflows
        self._models = models
        self._slots: dict[str, asyncio.Semaphore] = {}

    def send(self, dispatch: Dispatch, run: RunState) -> None:
        if found := activation.code_for(run, dispatch.effect.step):
            self._workflows.send(dispatch, run, *found)
            return
        work = activation.work_for(run, dispatch.effect.step, self._models.decision_context)
        dispatch.start(self._evaluate(dispatch, *work))

    async def _evaluate(self, dispatch: Dispatch, name: str, version: int, seen: Activation) -> StrategyDecision | None:
        """Ask a worker for the decision, retrying for as long as the default pool has no worker."""
        async with self._slots.setdefault(name, asyncio.Semaphore(_MAX_CONCURRENT_PER_STRATEGY)):
            request = EvaluateStrategy(
                key=f"{dispatch.run} {dispatch.epoch}",
                request_seq=dispatch.seq,
                strategy=name,
                version=version,
                activation=activation_to_json(seen),
            )
            worker, delays = None, _RETRIES.delays()
            while not dispatch.abandoned:
                try:
                    addressed = request.model_copy(update={"worker": worker})
                    reply = await self._runtime.asker.ask(addressed, timeout=_REPLY_SECONDS)
                except Refused as refused:
                    if refused.status not in (429, 503):
                        return strategy_failed(name, str(refused))
                    worker = None
                    await asyncio.sleep(next(delays))
                    continue
                if reply.decision is not None:
                    return decision_from_json(reply.decision)
                worker = reply.worker
        return None
