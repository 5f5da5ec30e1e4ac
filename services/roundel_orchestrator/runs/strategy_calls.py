"""Has the operator's strategies evaluated. That changes nothing outside, so a request is simply made again."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from roundel_contracts.events import Event
from roundel_core.run import inputs
from roundel_core.run.state import Run
from roundel_core.run.teams import board
from roundel_core.strategies.keyed import Board
from roundel_orchestrator.extensions import Extensions
from roundel_orchestrator.runs.cache import CachedRun
from roundel_orchestrator.runs.host import RunHost
from roundel_service.runtime import now

_AT_ONCE = 8
_EACH_AT_ONCE = 2
"""So that one strategy that never answers does not hold up the others."""


class StrategyCalls:
    def __init__(self, host: RunHost, extensions: Extensions) -> None:
        self._host = host
        self._extensions = extensions
        self._threads = ThreadPoolExecutor(_AT_ONCE, "strategy")
        self._locks: dict[str, asyncio.Semaphore] = {}

    def follow(self, cached: CachedRun, run: Run, events: list[Event]) -> None:
        for event in events if run.evaluations else ():
            if event.seq in run.evaluations:
                self._begin(cached, run, event.seq)

    def resume(self, cached: CachedRun, run: Run) -> None:
        for seq in run.evaluations:
            self._begin(cached, run, seq)

    def _begin(self, cached: CachedRun, run: Run, seq: int) -> None:
        step = run.evaluations[seq]
        assert step.strategy
        version = run.start.strategies[step.strategy]
        seen = board(run, step, now(), self._extensions.circumstances)
        self._host.tasks.start(self._evaluate(cached, seq, cached.epoch, step.strategy, version, seen))

    async def _evaluate(self, cached: CachedRun, seq: int, epoch: int, name: str, version: int, seen: Board) -> None:
        async with self._locks.setdefault(name, asyncio.Semaphore(_EACH_AT_ONCE)):
            evaluate = self._extensions.strategies.evaluate
            move = await asyncio.get_running_loop().run_in_executor(self._threads, evaluate, name, version, seen)
        # Once the run is dropped, whoever reads it again asks again.
        while cached.run and not await self._host.offer(cached.id, inputs.Evaluated(seq, move), epoch):
            await asyncio.sleep(0.5)
