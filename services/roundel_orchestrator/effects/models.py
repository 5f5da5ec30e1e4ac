"""Makes model calls. A call outlives the move of its shard, so rebalancing pays for none twice."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from nats.aio.subscription import Subscription

from roundel_bus import subjects
from roundel_bus.wire import Message
from roundel_contracts.base import Failure
from roundel_contracts.conversation import Prompt
from roundel_contracts.events.run import ModelCompleted, ModelFailed, ModelOutcome
from roundel_contracts.ids import shard_of
from roundel_contracts.problems import Refused
from roundel_contracts.requests import RecordModelOutcome
from roundel_core.agent.routing import LOST
from roundel_core.effects.model import prompt
from roundel_core.kernel.inputs import EffectAnswer
from roundel_core.kernel.run import CANCELLED, RunState
from roundel_models.pool import ModelExchange
from roundel_models.registry import FOR_TESTS
from roundel_models.wire.transcript import with_transcript
from roundel_orchestrator.catalogs import ModelCatalog
from roundel_orchestrator.effects.deltas import DeltaPublisher
from roundel_orchestrator.effects.dispatcher import Dispatch, Sender
from roundel_orchestrator.effects.transcripts import Transcripts
from roundel_orchestrator.runs.shards import ShardLeases
from roundel_service import tracing
from roundel_service.model_slots import ModelSlots
from roundel_service.runtime import Runtime
from roundel_service.tasks import Tasks, finish, retry_while_unavailable

_PROBE_SECONDS = 1.0
_STOP = b"stop"
_LOST = Failure(code=LOST, message="The orchestrator that had this call is gone.", retryable=True)
_STOPPED = Failure(code=CANCELLED, message="The call was stopped, with its step.")


@dataclass(slots=True)
class _ModelCall:
    subject: str
    """The subject on which this orchestrator answers probes about the call after giving the run's shard away."""
    exchange: ModelExchange
    deltas: DeltaPublisher
    inherited: bool
    """True if another orchestrator began the call. This one then only probes whether it is still running."""
    stopped: bool
    has_files: bool
    interruptible: bool = False
    probe_subscription: Subscription | None = None
    task: "asyncio.Task[None]" = field(init=False)

    def stop(self) -> None:
        if self.interruptible and not self.stopped:
            self.task.cancel()
        self.stopped = True


class ModelSender(Sender):
    """Makes each model call at most once. One that may have been made before is awaited, or reported as lost."""

    def __init__(
        self, runtime: Runtime, shards: ShardLeases, models: ModelCatalog, slots: ModelSlots, durable: Sender
    ) -> None:
        """`durable` sends the model requests of `durable` agents."""
        self._durable = durable
        self._runtime = runtime
        self._shards = shards
        self._models = models
        self._slots = slots
        self._tasks = Tasks()
        self.transcripts = Transcripts()
        self._calls: dict[str, dict[Dispatch, _ModelCall]] = {}
        """The calls in progress, by run."""

    def send(self, dispatch: Dispatch, run: RunState) -> None:
        if self._shards.leaving:
            return
        if dispatch.effect.step.model_call:
            self._durable.send(dispatch, run)
        else:
            self._begin(dispatch, stopped=False)

    def cancel(self, dispatch: Dispatch, run: RunState) -> None:
        if dispatch.effect.step.model_call:
            self._durable.cancel(dispatch, run)
        elif call := self._calls.get(dispatch.run, {}).get(dispatch):
            call.stop()
        else:
            self._begin(dispatch, stopped=True)

    def forward(self, dispatch: Dispatch, answer: EffectAnswer) -> RecordModelOutcome | None:
        if not isinstance(answer, ModelCompleted | ModelFailed):
            return None
        return RecordModelOutcome(run=dispatch.run, epoch=dispatch.epoch, outcome=answer)

    def republish(self, wanted: Message) -> None:
        """Publish the text so far of a run's calls again, for a subscriber that has just come."""
        for call in self._calls.get(wanted.subject.rpartition(".")[2], {}).values():
            call.deltas.republish()

    async def announce(self, lost: Collection[int]) -> None:
        """Let the next holder of the `lost` shards probe and stop the calls that are still running here."""
        for call in [each for run, calls in self._calls.items() if shard_of(run) in lost for each in calls.values()]:
            if call.inherited:
                call.interruptible = False
                call.task.cancel()
            elif not call.probe_subscription and not call.task.done():
                call.probe_subscription = await self._runtime.bus.listen(
                    call.subject, partial(self._answer_probe, call)
                )

    async def finish(self, seconds: float) -> None:
        await finish([call.task for calls in self._calls.values() for call in calls.values()], seconds)

    def _begin(self, dispatch: Dispatch, *, stopped: bool) -> None:
        run, step = dispatch.run, dispatch.effect.step
        assert step.agent and step.agent.request
        exchange = ModelExchange(prompt(step), dispatch.seq, step.agent.request.tokens)
        if exchange.prompt.purpose == "turn" and exchange.prompt.settings.provider not in FOR_TESTS:
            transcript = self.transcripts.for_call(run, step.path, step.agent.conversation)
            exchange.prompt = with_transcript(exchange.prompt, transcript) if transcript else exchange.prompt
        subject, redaction = subjects.deltas(dispatch.workspace, run), self._runtime.configuration.redact
        deltas = DeltaPublisher(self._runtime.bus, subject, step.path, exchange, redaction)
        has_files = step.agent.conversation.has_attachments
        call = _ModelCall(
            subjects.model_call(run, dispatch.seq), exchange, deltas, dispatch.is_resend, stopped, has_files
        )
        self._calls.setdefault(run, {})[dispatch] = call
        call.task = dispatch.start(self._call(dispatch, call))
        call.task.add_done_callback(partial(self._on_done, dispatch))

    def _on_done(self, dispatch: Dispatch, task: "asyncio.Task[None]") -> None:
        call = self._calls[dispatch.run].pop(dispatch)
        if not self._calls[dispatch.run]:
            del self._calls[dispatch.run]
        if call.probe_subscription:
            self._tasks.start(self._runtime.bus.stop(call.probe_subscription))

    async def _call(self, dispatch: Dispatch, call: _ModelCall) -> ModelCompleted | ModelFailed:
        tracing.set_context(dispatch.trace, dispatch.run, dispatch.effect.step.path)
        outcome = None
        while outcome is None:
            call.interruptible = not call.stopped
            try:
                outcome = await self._outcome(dispatch, call)
            except asyncio.CancelledError:
                if not (call.stopped and call.interruptible):
                    raise
                call.task.uncancel()
        call.interruptible = False
        try:
            return await retry_while_unavailable(
                partial(self._runtime.redactor.redact, dispatch.workspace, dispatch.run, outcome)
            )
        except Refused as refused:
            error = Failure(code=refused.code, message=f"The model's answer cannot be kept. {refused}")
            return ModelFailed(**{name: getattr(outcome, name) for name in ModelOutcome.model_fields}, error=error)

    async def _outcome(self, dispatch: Dispatch, call: _ModelCall) -> ModelCompleted | ModelFailed:
        pool = self._models.pool
        if call.inherited:
            while await self._is_running_elsewhere(call):
                await asyncio.sleep(_PROBE_SECONDS)
            return pool.failed(call.exchange, _LOST, billed=True)
        if call.stopped:
            return pool.failed(call.exchange, _STOPPED, billed=call.exchange.sent)
        load = partial(self._with_files, dispatch.workspace) if call.has_files else None
        try:
            return await self._slots.call(
                pool, call.exchange, call.deltas.publish, dispatch.workspace, dispatch.run, load
            )
        except Refused as refused:
            return pool.failed(call.exchange, Failure(code=refused.code, message=str(refused)), billed=False)

    async def _with_files(self, workspace: str, prompt: Prompt) -> Prompt:
        return await retry_while_unavailable(partial(self._runtime.attachments.load_prompt, workspace, prompt))

    async def _is_running_elsewhere(self, call: _ModelCall) -> bool:
        try:
            await self._runtime.asker.exchange(call.subject, _STOP if call.stopped else b"", _PROBE_SECONDS)
        except Refused:
            return False
        return True

    def _answer_probe(self, call: _ModelCall, probe: Message) -> None:
        self._runtime.bus.tell(probe.reply)
        if probe.data == _STOP:
            call.stop()
