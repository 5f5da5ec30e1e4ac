"""Decides when each open effect is sent, resent and cancelled, and delivers its answer. A `Sender` says how."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from functools import partial
from math import inf
from time import monotonic
from typing import Any, ClassVar, TypeAlias

from roundel_bus.requester import Requester
from roundel_bus.wire import Message
from roundel_contracts.activations import ContinuationResult
from roundel_contracts.events import Event
from roundel_contracts.events.run import StepInterrupted, ToolFailed
from roundel_contracts.ids import shard_of
from roundel_contracts.requests import Done, RecordModelOutcome, RecordToolAnswer, RunCommand, ToolAnswers
from roundel_core.kernel import inputs
from roundel_core.kernel.inputs import EffectAnswer
from roundel_core.kernel.run import OpenEffect, RunState
from roundel_orchestrator.runs.cache import CachedRun
from roundel_orchestrator.runs.decisions import FollowUpInput
from roundel_orchestrator.runs.host import RunHost
from roundel_orchestrator.runs.shards import ShardLeases
from roundel_service.tasks import retry_while_unavailable
from roundel_service.thread_pool import SLICE_SECONDS
from roundel_values.backoff import Backoff
from roundel_values.pieces import HUGE_BYTES

Work: TypeAlias = Coroutine[Any, Any, EffectAnswer | None]
_RESENDS = Backoff(1.5, 10.0)
_MAX_HUGE_CALLS = 4
"""How many huge calls of one run may be on their way to the queue. Each holds a copy of its arguments until then."""
_DONE = {changed: Done(changed=changed) for changed in (False, True)}
_MAX_UNCONFIRMED = 5000
"""The most batched answers that may wait for their commit. Any more are dropped, and their calls are resent."""


@dataclass(slots=True, eq=False)
class Dispatch:
    """One open effect, as this orchestrator keeps track of it."""

    run: str
    seq: int
    epoch: int
    workspace: str
    trace: str
    effect: OpenEffect
    is_resend: bool
    """True if the effect may have been sent before, by this orchestrator or another."""
    starter: Callable[["Dispatch", Work], "asyncio.Task[None]"]
    task: "asyncio.Task[None] | None" = None
    """The latest work that `start` began, until its answer has reached the run."""
    abandoned: bool = False
    """True once the run has closed the effect without waiting for its answer."""
    due_at: float = inf
    """When to send the effect again if it is still open, on the monotonic clock."""
    sends: int = 0
    worker: str | None = None
    """The worker that a tool call was sent to directly, bypassing the queue."""
    continued: ContinuationResult | None = None
    """The workflow's next decision, if its worker sent that with the answer."""

    def start(self, work: Work) -> "asyncio.Task[None]":
        """Do `work` in the background. If it returns an answer, the dispatcher takes that to the run."""
        return self.starter(self, work)


class Sender(ABC):
    """Says how one kind of effect is sent and stopped. Its methods are called under the run's lock, and never wait."""

    RESEND: ClassVar[bool] = False
    """True if a request or its answer can be lost on the way, so that it is sent again until it is answered."""

    @abstractmethod
    def send(self, dispatch: Dispatch, run: RunState) -> None:
        """Begin the effect."""

    def cancel(self, dispatch: Dispatch, run: RunState) -> None:
        """Stop an interrupted step's effect. This is called in place of `send`; the run still needs an answer."""
        if dispatch.task is None:
            self.send(dispatch, run)

    def abandon(self, dispatch: Dispatch) -> None:  # noqa: B027 - most kinds have nothing to stop
        """Stop an effect whose answer its interrupted step no longer waits for."""

    def forward(self, dispatch: Dispatch, answer: EffectAnswer) -> RunCommand[Done] | None:
        """Build the request that delivers an answer to a moved run. With None, its new host resends the effect."""
        return None


class Dispatcher:
    """Tracks the open effects of every loaded run. Reviews, timers and signal waits need no sender."""

    def __init__(
        self,
        asker: Requester,
        host: RunHost,
        shards: ShardLeases,
        senders: Mapping[str, Sender],
        follow_up: Callable[[ContinuationResult], FollowUpInput],
    ) -> None:
        self._follow_up = follow_up
        self._asker = asker
        self._host = host
        self._shards = shards
        self._senders = senders
        self._in_progress: dict[tuple[str, int, int], Dispatch] = {}
        """The dispatches that have a task, by run, seq and epoch. A task continues when its run is evicted."""
        self._unconfirmed = 0
        self._send_scheduled: set[str] = set()
        """The runs whose due effects are about to be sent."""

    def on_commit(self, cached: CachedRun, run: RunState, events: list[Event]) -> None:
        """Cancel the effects of the steps that a commit interrupted, and send the effects that it opened."""
        if StepInterrupted in [type(event.data) for event in events]:
            self._cancel_interrupted(cached, run, events)
        self._open(cached, run, [event.seq for event in events if event.seq in run.effects], is_resend=False)
        if len(cached.dispatches) >= 2 * len(run.effects):  # A closed dispatch would keep its call in memory.
            cached.dispatches = {seq: each for seq, each in cached.dispatches.items() if seq in run.effects}

    def on_load(self, cached: CachedRun, run: RunState) -> None:
        """Resend a loaded run's open effects, except those that are still in progress here."""
        cached.dispatches.clear()
        self._open(cached, run, [seq for seq in run.effects if isinstance(seq, int)], is_resend=True)

    async def resend(self) -> None:
        """Send again each effect whose answer is overdue, and forget those that have closed."""
        for cached in self._host.runs:
            if cached.id not in self._send_scheduled and _due(cached):
                self._schedule_send_due(cached)

    async def record_tool_answer(self, command: RecordToolAnswer) -> Done:
        return await self._record(command.run, command.request_seq, command.epoch, command.answer, command.continued)

    async def record_model_outcome(self, command: RecordModelOutcome) -> Done:
        return await self._record(command.run, command.outcome.request_seq, command.epoch, command.outcome)

    def take_tool_answers(self, message: Message) -> None:
        """Take a worker's batch of answers, which gets no reply. Each goes to its run apart from the others."""
        for command in ToolAnswers.from_bytes(message.data).answers[: _MAX_UNCONFIRMED - self._unconfirmed]:
            self._unconfirmed += 1
            self._host.tasks.start(self._deliver_unconfirmed(command))

    def _open(self, cached: CachedRun, run: RunState, seqs: list[int], *, is_resend: bool) -> None:
        seqs = [seq for seq in seqs if run.effects[seq].kind in self._senders]
        for seq in seqs:
            if dispatch := self._in_progress.get((cached.id, seq, cached.epoch)):
                dispatch.effect = run.effects[seq]
            else:
                where = cached.id, seq, cached.epoch, cached.workspace, cached.trace
                dispatch = Dispatch(*where, run.effects[seq], is_resend, self._start)
            cached.dispatches[seq] = dispatch
        self._send_some(cached, run, seqs)

    def _send_some(self, cached: CachedRun, run: RunState, seqs: list[int]) -> None:
        """Send as many effects as fit in one time slice. The others follow after other tasks have run."""
        until, room = monotonic() + SLICE_SECONDS, inf
        if run.largest > HUGE_BYTES:
            room = _MAX_HUGE_CALLS - sum(map(_is_being_queued, cached.dispatches.values()))
        for seq in seqs:
            if seq not in run.effects:
                del cached.dispatches[seq]
            elif room > 0 and (seq == seqs[0] or monotonic() < until):
                self._send(dispatch := cached.dispatches[seq], run)
                room -= _is_being_queued(dispatch)
            else:
                cached.dispatches[seq].due_at = 0
                self._schedule_send_due(cached)

    def _schedule_send_due(self, cached: CachedRun) -> None:
        if cached.id not in self._send_scheduled:
            self._send_scheduled.add(cached.id)
            self._host.tasks.start(self._send_due(cached))

    async def _send_due(self, cached: CachedRun) -> None:
        try:
            await asyncio.sleep(SLICE_SECONDS)
            await cached.lock.acquire()  # Only then is all that the run shows committed.
        finally:
            self._send_scheduled.remove(cached.id)
        try:
            if cached.run:
                self._send_some(cached, cached.run, _due(cached))
        finally:
            cached.lock.release()

    def _cancel_interrupted(self, cached: CachedRun, run: RunState, events: list[Event]) -> None:
        # A step that timed out and is retried shows no interruption by the end of the commit. Its failed call does.
        failed = {event.data.request_seq for event in events if isinstance(event.data, ToolFailed)}
        stopped = [seq for seq, each in cached.dispatches.items() if each.effect.step.interrupt or seq in failed]
        self._send_some(cached, run, [seq for seq in stopped if seq in run.effects])
        for seq in stopped:
            if seq not in run.effects:
                dispatch = cached.dispatches.pop(seq)
                dispatch.abandoned = True
                self._senders[dispatch.effect.kind].abandon(dispatch)

    def _send(self, dispatch: Dispatch, run: RunState) -> None:
        sender = self._senders[dispatch.effect.kind]
        if dispatch.effect.step.interrupt:
            dispatch.sends = 0  # The step's end waits for this, so it does not back off.
            sender.cancel(dispatch, run)
        elif dispatch.task is None:
            sender.send(dispatch, run)
        dispatch.is_resend, dispatch.due_at = True, inf
        if sender.RESEND:
            dispatch.due_at = monotonic() + _RESENDS.delay(dispatch.sends)
            dispatch.sends += 1

    def _start(self, dispatch: Dispatch, work: Work) -> "asyncio.Task[None]":
        task = dispatch.task = self._host.tasks.start(self._work(dispatch, work))
        self._in_progress[dispatch.run, dispatch.seq, dispatch.epoch] = dispatch
        task.add_done_callback(partial(self._ended, dispatch, work))
        return task

    async def _work(self, dispatch: Dispatch, work: Work) -> None:
        if (answer := await work) is not None:
            await retry_while_unavailable(partial(self._deliver, dispatch, answer))

    def _ended(self, dispatch: Dispatch, work: Work, task: "asyncio.Task[None]") -> None:
        """Make the effect due again however its task ended, so that a failure here strands no run."""
        work.close()  # The task may have been cancelled before it began.
        if dispatch.task is task:
            dispatch.task = None
            dispatch.due_at = min(dispatch.due_at, monotonic() + _RESENDS.delay(max(dispatch.sends - 1, 0)))
            del self._in_progress[dispatch.run, dispatch.seq, dispatch.epoch]

    async def _deliver(self, dispatch: Dispatch, answer: EffectAnswer) -> None:
        if shard_of(dispatch.run) in self._shards.held:
            await self._record(dispatch.run, dispatch.seq, dispatch.epoch, answer, dispatch.continued)
        elif command := self._senders[dispatch.effect.kind].forward(dispatch, answer):
            await self._asker.ask(command)

    async def _deliver_unconfirmed(self, command: RecordToolAnswer) -> None:
        def attempt() -> Awaitable[Done]:
            here = shard_of(command.run) in self._shards.held
            return self.record_tool_answer(command) if here else self._asker.ask(command)

        try:
            await retry_while_unavailable(attempt)
        finally:
            self._unconfirmed -= 1

    async def _record(
        self, run: str, seq: int, epoch: int, answer: EffectAnswer, continued: ContinuationResult | None = None
    ) -> Done:
        """Give an answer to its run. One from an earlier epoch is dropped, since its `seq` may have been reused."""
        follow_up = self._follow_up(continued) if continued else None
        return _DONE[await self._host.submit(run, inputs.Answered(seq, answer), epoch=epoch, follow_up=follow_up)]


def _due(cached: CachedRun) -> list[int]:
    at = monotonic()
    return [seq for seq, dispatch in cached.dispatches.items() if dispatch.due_at <= at]


def _is_being_queued(dispatch: Dispatch) -> bool:
    return dispatch.task is not None and dispatch.effect.kind == "tool" and not dispatch.effect.step.interrupt
