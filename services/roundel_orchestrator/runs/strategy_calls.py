"""Has the operator's strategies evaluated. That changes nothing outside, so a request is simply made again."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from roundel_contracts.events import Event
from roundel_core.run import inputs
from roundel_core.run.state import Run
from roundel_core.run.teams import board
from roundel_core.strategies.keyed import Board
from roundel_orchestrator.runs.equipment import Equipment
from roundel_orchestrator.runs.live import Live
from roundel_orchestrator.runs.owner import Owner
from roundel_service.runtime import now

_AT_ONCE = 8
_EACH_AT_ONCE = 2
"""So that one strategy that never answers does not hold up the others."""


class StrategyCalls:
    def __init__(self, owner: Owner, equipment: Equipment) -> None:
        self._owner = owner
        self._equipment = equipment
        self._threads = ThreadPoolExecutor(_AT_ONCE, "strategy")
        self._turns: dict[str, asyncio.Semaphore] = {}

    def follow(self, live: Live, run: Run, events: list[Event]) -> None:
        for event in events if run.evaluations else ():
            if event.seq in run.evaluations:
                self._begin(live, run, event.seq)

    def resume(self, live: Live, run: Run) -> None:
        for seq in run.evaluations:
            self._begin(live, run, seq)

    def _begin(self, live: Live, run: Run, seq: int) -> None:
        step = run.evaluations[seq]
        assert step.strategy
        version = run.start.strategies[step.strategy]
        seen = board(run, step, now(), self._equipment.circumstances)
        self._owner.tasks.start(self._evaluate(live, seq, live.epoch, step.strategy, version, seen))

    async def _evaluate(self, live: Live, seq: int, epoch: int, name: str, version: int, seen: Board) -> None:
        async with self._turns.setdefault(name, asyncio.Semaphore(_EACH_AT_ONCE)):
            evaluate = self._equipment.strategies.evaluate
            move = await asyncio.get_running_loop().run_in_executor(self._threads, evaluate, name, version, seen)
        # Once the run is dropped, whoever reads it again asks again.
        while live.run and not await self._owner.offer(live.id, inputs.Evaluated(seq, move), epoch):
            await asyncio.sleep(0.5)
