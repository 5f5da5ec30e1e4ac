"""Sends the model requests of a workflow's `durable` agents to the workers of its pool, which make them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from roundel_bus import subjects
from roundel_bus.requester import NoResponders
from roundel_contracts.activations import FrameworkAnswer, WorkflowDecision
from roundel_contracts.base import Failure, Json
from roundel_contracts.conversation import Usage
from roundel_contracts.events.run import ModelCompleted, ModelFailed, ModelOutcome
from roundel_contracts.problems import Refused
from roundel_contracts.requests import CallsCancelled
from roundel_contracts.requests.workflows import AskFrameworkModel
from roundel_core.agent.conversation import BYTES_A_TOKEN, size_of
from roundel_core.agent.routing import LOST
from roundel_core.kernel import inputs
from roundel_core.kernel.run import CANCELLED, RunState
from roundel_models.errors import ModelError
from roundel_models.own_models import config_of, configured_as
from roundel_models.registry import cost_of
from roundel_orchestrator.effects.dispatcher import Dispatch, Sender
from roundel_orchestrator.effects.workflows import WorkflowActivations
from roundel_service.model_slots import ModelSlot, ModelSlots
from roundel_service.runtime import Runtime

_REPLY_SECONDS = 6
_PAUSE_SECONDS = 0.25
_LOST = Failure(code=LOST, message="The worker or the orchestrator that had this call is gone.", retryable=True)
_STOPPED = Failure(code=CANCELLED, message="The call was stopped, with its step.")


class OwnModelSender(Sender):
    """Sends each request at most once. One that may have been made is reported as lost, so that budgets count it."""

    def __init__(self, runtime: Runtime, workflows: WorkflowActivations, slots: ModelSlots) -> None:
        self._runtime = runtime
        self._workflows = workflows
        self._slots = slots
        self._waiting: set[Dispatch] = set()
        """The requests that are waiting for a slot of their model."""

    def send(self, dispatch: Dispatch, run: RunState) -> None:
        if dispatch.is_resend:
            dispatch.start(self._give_up(dispatch, self._request(dispatch, run), _LOST))
        else:
            dispatch.start(self._ask(dispatch, run, self._request(dispatch, run)))

    def cancel(self, dispatch: Dispatch, run: RunState) -> None:
        dispatch.abandoned = True
        if (is_unsent := dispatch in self._waiting) and dispatch.task:
            dispatch.task.cancel()
        dispatch.start(self._give_up(dispatch, self._request(dispatch, run), _STOPPED, billed=not is_unsent))

    def _request(self, dispatch: Dispatch, run: RunState) -> AskFrameworkModel:
        step, (place, pool) = dispatch.effect.step, self._workflows.position_in_code(dispatch, run, whole=False)
        assert step.model_call and step.model_call.request and step.model_call.request.settings
        has_its_own_limit = step.directives.own_model and step.directives.own_model.max_output_tokens
        return AskFrameworkModel(
            pool=pool,
            worker=self._workflows.worker_for(dispatch, run, pool),
            in_code=place,
            request_seq=dispatch.seq,
            workspace=dispatch.workspace,
            run=dispatch.run,
            step=step.path,
            max_output_tokens=None if has_its_own_limit else step.model_call.request.settings.max_output_tokens,
            redact=self._runtime.configuration.redact,
        )

    async def _give_up(
        self, dispatch: Dispatch, request: AskFrameworkModel, why: Failure, *, billed: bool = True
    ) -> ModelFailed:
        self._runtime.bus.tell(subjects.CALLS_CANCELLED, CallsCancelled(effects=(request.effect,)).to_bytes())
        return ModelFailed(**self._outcome_fields(dispatch, Usage(estimated=billed)), error=why)

    async def _ask(self, dispatch: Dispatch, run: RunState, request: AskFrameworkModel) -> inputs.EffectAnswer | None:
        """Send the request within a slot of its model. The slot is released while the pool has no worker."""
        while not dispatch.abandoned:
            try:
                async with self._slot(dispatch) as turn:
                    answer = await self._ask_worker(dispatch, run, request)
                    turn.sent, turn.usage = True, answer.usage if isinstance(answer, ModelOutcome) else None
                    return answer
            except ModelError as error:
                return ModelFailed(**self._outcome_fields(dispatch, Usage()), error=error.failure)
            except NoResponders:
                request = request.model_copy(update={"worker": None})
                await asyncio.sleep(_PAUSE_SECONDS)
        return None

    @asynccontextmanager
    async def _slot(self, dispatch: Dispatch) -> AsyncIterator[ModelSlot]:
        """Wait for a slot of the request's model. A model that `roundel.yaml` does not list has no limits."""
        own, call = dispatch.effect.step.directives.own_model, dispatch.effect.step.model_call
        assert own and call and call.request and call.request.settings
        if (model := configured_as(own, self._runtime.configuration.models)) is None:
            yield ModelSlot(0)
            return
        size = call.request.tokens, call.request.settings.max_output_tokens
        self._waiting.add(dispatch)
        try:
            async with self._slots.acquire(model, dispatch.workspace, dispatch.run, *size) as turn:
                self._waiting.remove(dispatch)
                yield turn
        finally:
            self._waiting.discard(dispatch)

    async def _ask_worker(
        self, dispatch: Dispatch, run: RunState, request: AskFrameworkModel
    ) -> inputs.EffectAnswer | None:
        """Poll a worker until it has the answer. Raises `NoResponders` if no worker has begun the request."""
        begun, continuation = False, self._workflows.continuation(dispatch, run) if request.worker else None
        request = request.model_copy(update={"continuation": continuation})
        while not dispatch.abandoned:
            try:
                reply = await self._runtime.asker.ask(request, timeout=_REPLY_SECONDS)
            except Refused as refused:
                if begun or not isinstance(refused, NoResponders):
                    return await self._give_up(dispatch, request, _LOST)
                raise
            if reply.decision:
                dispatch.continued = reply.continued
                return None if dispatch.abandoned else self._outcome(dispatch, reply.decision)
            begun, place = reply.busy, self._workflows.position_in_code(dispatch, run, whole=not reply.busy)[0]
            request = request.model_copy(update={"worker": reply.worker, "in_code": place, "continuation": None})
        return None

    def _outcome(self, dispatch: Dispatch, decision: WorkflowDecision) -> inputs.EffectAnswer:
        if decision.mistake:
            return inputs.WorkflowAnswer(decision)
        if decision.output is None:
            return ModelFailed(**self._outcome_fields(dispatch, Usage()), error=decision.error)
        answer = FrameworkAnswer.model_validate(decision.output)
        written = Usage(output_tokens=size_of(answer.message) // BYTES_A_TOKEN, estimated=True)
        about = self._outcome_fields(dispatch, answer.usage if answer.usage.input_tokens else written)
        if decision.error:
            return ModelFailed(**about, error=decision.error, partial=answer.message.text)
        return ModelCompleted(**about, message=answer.message)

    def _outcome_fields(self, dispatch: Dispatch, usage: Usage) -> dict[str, Json]:
        own, call = dispatch.effect.step.directives.own_model, dispatch.effect.step.model_call
        assert own and call and call.request
        usage = usage.model_copy(update={"input_tokens": call.request.tokens}) if usage.estimated else usage
        usage = usage.model_copy(
            update={"cost_usd": cost_of(usage, config_of(own, self._runtime.configuration.models))}
        )
        return {"request_seq": dispatch.seq, "model": call.request.model, "provider": own.provider, "usage": usage}
