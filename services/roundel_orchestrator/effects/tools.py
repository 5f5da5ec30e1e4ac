"""Sends tool calls to their pool's work queue, or directly to their workflow's worker, and revokes them."""

import asyncio
from contextlib import suppress
from secrets import token_hex

from roundel_bus import subjects
from roundel_bus.requester import NoResponders
from roundel_contracts.pools import queue_of
from roundel_contracts.problems import Refused
from roundel_contracts.requests import CallsCancelled, RevokeCall
from roundel_contracts.requests.workflows import FindCall
from roundel_contracts.tool_calls import Answer, CallTool
from roundel_core.effects.tool import work_for
from roundel_core.kernel.run import RunState
from roundel_orchestrator.catalogs import ToolCatalog
from roundel_orchestrator.effects.dispatcher import Dispatch, Sender
from roundel_orchestrator.effects.workflows import WorkflowActivations
from roundel_service.runtime import Runtime

_CANCELLED_PER_MESSAGE = 1000
_FIND_SECONDS = 5


class ToolSender(Sender):
    """Sends tool calls. A queue refuses a call that it still holds, so a resend adds it only if it was lost."""

    RESEND = True

    def __init__(self, runtime: Runtime, catalog: ToolCatalog, workflows: WorkflowActivations) -> None:
        self.address = token_hex(8)
        """The address at which this orchestrator receives batches of answers."""
        self._runtime = runtime
        self._catalog = catalog
        self._workflows = workflows
        self._cancelled: list[str] = []

    def send(self, dispatch: Dispatch, run: RunState) -> None:
        # The answer to a call that is sent again is confirmed, so it is not lost twice.
        call, pool = self._call(dispatch, run, None if dispatch.is_resend else self.address)
        worker = None if dispatch.is_resend else self._workflows.worker_for(dispatch, run, pool)
        if call.in_code and not worker:
            call = call.model_copy(update={"in_code": self._workflows.position_in_code(dispatch, run, whole=True)[0]})
        elif worker and (continuation := self._workflows.continuation(dispatch, run)):
            call = call.model_copy(update={"continuation": continuation})
        queue, key = queue_of(pool), subjects.work_key(dispatch.workspace, dispatch.run, dispatch.seq, dispatch.epoch)
        bus, body = self._runtime.bus, call.to_bytes()
        if dispatch.worker:
            query = FindCall(worker=dispatch.worker, effect=call.effect, request_seq=call.request_seq)
            dispatch.start(self._queue_if_lost(dispatch, query, subjects.work(queue, key), body))
        elif len(body) > bus.inline_bytes:
            dispatch.start(bus.send(subjects.work(queue, key), body))
        elif worker:
            dispatch.worker = worker
            bus.tell(subjects.handed_work(queue, worker, key), body)
        else:
            bus.tell(subjects.work(queue, key), body)

    def cancel(self, dispatch: Dispatch, run: RunState) -> None:
        """Ask the tools service to revoke the call, since only it knows whether a write began."""
        self.abandon(dispatch)
        dispatch.start(self._revoke(*self._call(dispatch, run)))

    def abandon(self, dispatch: Dispatch) -> None:
        """Tell all workers that the call is cancelled. Calls that are cancelled together share one message."""
        assert dispatch.effect.call
        if not self._cancelled:
            asyncio.get_running_loop().call_soon(self._publish_cancelled)
        self._cancelled.append(dispatch.effect.call.effect)

    def _call(self, dispatch: Dispatch, run: RunState, answer_to: str | None = None) -> tuple[CallTool, str]:
        """Return the call as a worker receives it, and its pool."""
        step, call = dispatch.effect.step, dispatch.effect.call
        assert call
        work = work_for(
            run,
            step,
            call,
            workspace=dispatch.workspace,
            traceparent=dispatch.trace,
            epoch=dispatch.epoch,
            answer_to=answer_to,
        )
        if step.directives.own_tool:
            place, pool = self._workflows.position_in_code(dispatch, run, whole=False)
            return work.model_copy(update={"in_code": place}), pool
        return work, self._catalog.pool_of(call.tool, run.start.tools)

    async def _queue_if_lost(self, dispatch: Dispatch, query: FindCall, subject: str, body: bytes) -> None:
        with suppress(Refused):
            if (await self._runtime.asker.ask(query, timeout=_FIND_SECONDS)).in_hand:
                return
        dispatch.worker = None
        await self._runtime.bus.send(subject, body)

    async def _revoke(self, call: CallTool, pool: str) -> Answer | None:
        try:
            return (await self._runtime.asker.ask(RevokeCall(call=call, pool=pool))).answer
        except NoResponders:  # The pool has no worker, but any worker can revoke the call.
            return (await self._runtime.asker.ask(RevokeCall(call=call))).answer

    def _publish_cancelled(self) -> None:
        effects, self._cancelled = self._cancelled, []
        for start in range(0, len(effects), _CANCELLED_PER_MESSAGE):
            message = CallsCancelled(effects=tuple(effects[start : start + _CANCELLED_PER_MESSAGE]))
            self._runtime.bus.tell(subjects.CALLS_CANCELLED, message.to_bytes())
