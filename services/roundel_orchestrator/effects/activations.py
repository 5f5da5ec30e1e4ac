"""Evaluates the operator's strategies. An activation changes nothing outside, so it is safe to make again."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from roundel_core.effects import activation
from roundel_core.kernel.run import Run
from roundel_core.strategies.custom import Activation
from roundel_core.strategies.team import StrategyDecision
from roundel_orchestrator.effects.sender import Dispatch, Sender
from roundel_orchestrator.effects.workflows import WorkflowActivations
from roundel_orchestrator.extensions import Extensions

_AT_ONCE = 8
_EACH_AT_ONCE = 2
"""So that one strategy that never answers does not hold up the others."""


class ActivationSender(Sender):
    """Shows a strategy its team as it is now, and answers with what the strategy does next."""

    def __init__(self, extensions: Extensions, workflows: WorkflowActivations) -> None:
        self._workflows = workflows
        self._extensions = extensions
        self._threads = ThreadPoolExecutor(_AT_ONCE, "strategy")
        self._slots: dict[str, asyncio.Semaphore] = {}

    def send(self, dispatch: Dispatch, run: Run) -> None:
        if found := activation.code_for(run, dispatch.effect.step):
            self._workflows.send(dispatch, run, *found)
            return
        work = activation.work_for(run, dispatch.effect.step, self._extensions.decision_context)
        dispatch.start(self._evaluate(*work))

    async def _evaluate(self, name: str, version: int, seen: Activation) -> StrategyDecision:
        async with self._slots.setdefault(name, asyncio.Semaphore(_EACH_AT_ONCE)):
            evaluate = self._extensions.strategies.evaluate
            return await asyncio.get_running_loop().run_in_executor(self._threads, evaluate, name, version, seen)
