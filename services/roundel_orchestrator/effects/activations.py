"""Has workers evaluate users' strategies. An activation changes nothing outside, so it is safe to make again."""

import asyncio

from roundel_contracts.problems import Refused
from roundel_contracts.requests.workflows import EvaluateStrategy
from roundel_core.effects import activation
from roundel_core.kernel.run import Run
from roundel_core.strategies.custom import Activation
from roundel_core.strategies.team import StrategyDecision
from roundel_core.strategies.wire import activation_to_json, decision_from_json
from roundel_orchestrator.catalogs import ModelCatalog
from roundel_orchestrator.effects.dispatcher import Dispatch, Sender
from roundel_orchestrator.effects.workflows import WorkflowActivations
from roundel_project.strategies import no_answer
from roundel_service.runtime import Runtime
from roundel_values.backoff import Backoff

_EACH_AT_ONCE = 4
"""So that one strategy that never answers does not hold up the others."""
_REPLY_SECONDS = 6
_RETRIES = Backoff(0.02, 1)


class ActivationSender(Sender):
    """Shows a strategy its team as it is now, and answers with what the strategy does next."""

    def __init__(self, runtime: Runtime, models: ModelCatalog, workflows: WorkflowActivations) -> None:
        self._runtime = runtime
        self._workflows = workflows
        self._models = models
        self._slots: dict[str, asyncio.Semaphore] = {}

    def send(self, dispatch: Dispatch, run: Run) -> None:
        if found := activation.code_for(run, dispatch.effect.step):
            self._workflows.send(dispatch, run, *found)
            return
        work = activation.work_for(run, dispatch.effect.step, self._models.decision_context)
        dispatch.start(self._evaluate(dispatch, *work))

    async def _evaluate(self, dispatch: Dispatch, name: str, version: int, seen: Activation) -> StrategyDecision | None:
        """It waits for as long as the default pool has no worker."""
        async with self._slots.setdefault(name, asyncio.Semaphore(_EACH_AT_ONCE)):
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
                        return no_answer(name, str(refused))
                    worker = None
                    await asyncio.sleep(next(delays))
                    continue
                if reply.decision is not None:
                    return decision_from_json(reply.decision)
                worker = reply.worker
        return None
