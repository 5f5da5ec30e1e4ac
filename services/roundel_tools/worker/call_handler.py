"""Takes each tool call from its queue to its one answer. A read simply runs; any other call is claimed first."""

import asyncio
import random
from time import monotonic, time

from prometheus_client import Counter, Gauge

from roundel_bus import subjects
from roundel_bus.wire import Message
from roundel_bus.work import WorkItem
from roundel_contracts.activations import ContinuationResult
from roundel_contracts.problems import Refused
from roundel_contracts.requests import CallsCancelled, RecordToolAnswer, RevokeCall, Revoked
from roundel_contracts.requests.workflows import CallFound, FindCall
from roundel_contracts.tool_calls import Answer, CallTool, Errored, NeedsApproval, OutcomeUnknown, Returned
from roundel_service import genai, spans, tracing
from roundel_service.runtime import Runtime
from roundel_service.tasks import Tasks, retry_while_unavailable
from roundel_tools.child import durable_tools
from roundel_tools.child.channel import NeedsHistory
from roundel_tools.pipeline.executor import StartDeadlinePassed
from roundel_tools.pipeline.invocation import ToolInvocation
from roundel_tools.processes.remote_invocation import LATE_SECONDS, RemoteInvocation, RemoteTool
from roundel_tools.processes.workflows import WorkflowProcesses
from roundel_tools.worker.claims import Claim, Claims
from roundel_tools.worker.grants import GrantStore
from roundel_tools.worker.plugins import PluginChanged, PluginTools
from roundel_tools.worker.references import load_arguments, load_values, names_attachments, redact_answer, store_result
from roundel_tools.worker.registry import ToolRegistry
from roundel_tools.worker.resource_locks import ResourceLocks

_BATCH_SECONDS = 0.75
"""The age up to which a call's answer goes in a batch. Such a call is cheap to repeat, and not yet being resent."""

_ENVELOPE = b'{"answers":[%b]}'
"""The JSON of a `ToolAnswers`, to put around answers that are encoded already."""
MAX_DELIVERIES = 8
"""The number of deliveries after which a call is taken to be what kills its workers."""

_MAX_CANCELLED = 10_000
_MAX_STARTS = 5
_POLL_SECONDS = 0.5

_IN_FLIGHT = Gauge("roundel_tool_calls_in_hand", "Requests that this worker has taken and not yet answered")
_COUNTER = Counter("roundel_tool_answers", "Answers that this worker gave", ["answer"])
_ANSWERS = {answer: _COUNTER.labels(answer) for answer in ("returned", "errored", "ask", "allowed", "unknown")}


class CallHandler:
    """Answers the tool calls that this worker takes from its queues, and revokes those that were cancelled."""

    def __init__(
        self,
        runtime: Runtime,
        registry: ToolRegistry,
        claims: Claims,
        locks: ResourceLocks,
        grants: GrantStore,
        workflows: WorkflowProcesses,
    ) -> None:
        self.overdue_writes = Tasks()
        """The tasks that wait for writes which are still running after their timeout."""
        self._runtime = runtime
        self._registry = registry
        self._claims = claims
        self._locks = locks
        self._grants = grants
        self._workflows = workflows
        self._plugins = PluginTools(runtime)
        self._answers = AnswerSender(runtime)
        self._in_flight: dict[tuple[str, int], ToolInvocation] = {}
        self._cancelled: dict[str, None] = {}
        _IN_FLIGHT.set_function(lambda: len(self._in_flight))

    async def work(self, job: WorkItem) -> None:
        """Handle one delivery of a call from the work queue."""
        call = CallTool.from_bytes(job.body)
        tracing.set_context(call.traceparent, call.run, call.step)
        if not spans.enabled():
            await self._handle(call, job)
            return
        with spans.start_span(
            f"execute_tool {call.tool}", tracing.step_traceparent(call.traceparent, call.run, call.step)
        ) as span:
            answer = await self._handle(call, job)
            span.attributes = genai.tool_call_attributes(call, answer)
            span.error = answer.error.code if isinstance(answer, Errored) else None

    async def _handle(self, call: CallTool, job: WorkItem) -> Answer | None:
        key, began = (call.effect, call.request_seq), monotonic()
        if key in self._in_flight:  # Sent again after the queue was lost. Keep its place until the first is done.
            while key in self._in_flight:
                await asyncio.sleep(_POLL_SECONDS)
            return None
        invocation = self._in_flight[key] = self._invocation(call, job.body)
        try:
            if job.deliveries > 2:  # Calls that die together come back together. Let the innocent ones finish.
                await asyncio.sleep(random.random())
            while call.epoch >= self._runtime.log.epoch:
                if call.plugin:
                    if job.deliveries == 1 and (answer := await self._read_with_cached_tool(call)):
                        await self._deliver(call, answer, job.queued_at)
                        return answer
                    invocation = self._in_flight[key] = await self._plugins.invocation(
                        call, self._registry.config_for("")
                    )
                answer = await self._answer(invocation, job)
                invocation.release()
                if answer:
                    continued = None
                    if call.continuation and isinstance(answer, Returned):
                        continued = await self._workflows.continued(call, answer.result, began)
                    await self._deliver(call, answer, job.queued_at, continued)
                    return answer
                await asyncio.sleep(_POLL_SECONDS)  # A live worker holds the claim. Stand by in case it dies.
                invocation = self._in_flight[key] = self._invocation(call, job.body)
        except NeedsHistory:
            return None  # It is sent again, with the whole history.
        finally:
            self._in_flight.pop(key).release()
        return None

    def _invocation(self, call: CallTool, encoded: bytes) -> ToolInvocation:
        config = self._registry.config_for("" if call.in_code else call.tool)
        if call.in_code or isinstance(config.tools.get(call.tool), RemoteTool):
            return RemoteInvocation(call, encoded, config, self._registry.processes, self._workflows)
        return ToolInvocation(call, config)

    async def find(self, query: FindCall) -> CallFound:
        return CallFound(in_hand=(query.effect, query.request_seq) in self._in_flight)

    async def revoke(self, command: RevokeCall) -> Revoked:
        """Answer a cancelled call through its claim, so that it either never starts or reports what it did."""
        call, config = command.call, self._registry.config_for(command.call.tool)
        invocation = (
            durable_tools.invocation_for(call, None, config)
            if call.in_code
            else self._invocation(call, call.to_bytes())
        )
        refusal = invocation.fail("check_cancel", "cancelled", "The call was stopped before it began.")
        try:
            early = _RESTORED if invocation.doubtful else refusal
            return Revoked(answer=await self._run_claimed(invocation, early, checked=False))
        finally:
            invocation.release()

    def on_cancellation(self, message: Message) -> None:
        """Stop cancelled reads. A write is only told, since stopping it midway would leave its outcome unknown."""
        effects = set(CallsCancelled.from_bytes(message.data).effects)
        self._cancelled.update(dict.fromkeys(effects))
        while len(self._cancelled) > _MAX_CANCELLED:
            del self._cancelled[next(iter(self._cancelled))]
        for invocation in self._in_flight.values():
            if invocation.call.effect in effects:
                invocation.request_stop(timed_out=False, at_once=invocation.call.pinned_effect == "read")

    async def _answer(self, invocation: ToolInvocation, job: WorkItem) -> Answer | None:
        """Take a call through the pipeline. Return None while another worker holds its claim."""
        call = invocation.call
        await self._load_references(invocation)
        runs_at_once = call.pinned_effect == "read" and job.deliveries <= MAX_DELIVERIES
        early = await (invocation.read if runs_at_once else invocation.check)(self._cancelled)
        if isinstance(early, NeedsApproval):
            early = await self._grant_or_ask(invocation, early)
        if early is None and job.deliveries > MAX_DELIVERIES:
            early = invocation.fail("execute", "worker_lost", f"Workers died {MAX_DELIVERIES} times on this call.")
        if call.check_only or call.pinned_effect == "read":
            answer = early or (invocation.result() if await invocation.execute() else invocation.timed_out())
            return await self._for_storage(invocation, answer)
        early = early or (_RESTORED.model_copy(update={"policy": invocation.policy}) if invocation.doubtful else None)
        if early or not invocation.has_resource:
            return await self._run_claimed(invocation, early)
        try:
            return await self._run_claimed(invocation, await self._locks.take(invocation, job))
        finally:
            self._locks.release(invocation)

    async def _read_with_cached_tool(self, call: CallTool) -> Answer | None:
        """Try a plugin's read without a look-up.

        Only an execution counts, since that alone checks the current plugin.
        """
        invocation = self._plugins.cached_invocation(call, self._registry.config_for(""))
        if invocation is None or names_attachments(call) or invocation.admit(self._cancelled):
            return None
        self._in_flight[call.effect, call.request_seq] = invocation
        if not await invocation.execute():
            return invocation.timed_out()
        return (
            None
            if invocation.execution and isinstance(invocation.execution.error, PluginChanged)
            else await self._for_storage(invocation, invocation.result())
        )

    async def _grant_or_ask(self, invocation: ToolInvocation, question: NeedsApproval) -> Answer | None:
        """Let the call through if a grant covers it. Otherwise return the question, with the tool's preview."""
        if not invocation.needs_person:
            invocation.grant = await retry_while_unavailable(lambda: self._grants.covering(invocation.call, question))
        if invocation.grant is None:
            return question.model_copy(update={"preview": await invocation.preview()})
        invocation.stages.clear()
        return await invocation.check(self._cancelled)

    async def _run_claimed(
        self, invocation: ToolInvocation, early: Answer | None, checked: bool = True
    ) -> Answer | None:
        """Claim a write, execute it and store its answer. Return None while another worker holds the claim.

        `early` is an answer from before execution, such as a refusal. It stands unless an execution has begun.
        """
        early = early and await redact_answer(self._runtime, invocation, early)
        with self._claims.attempt(invocation.call) as claim:
            await self._claims.take(claim, early)
            if not claim.held:
                return claim.answer
            answer = early
            if claim.inherited and (early or not invocation.repeatable):
                if not checked:  # The hook needs its arguments, and a reviewer its policy.
                    await self._load_references(invocation)
                    await invocation.check(())
                found = not invocation.doubtful and await invocation.reconcile()
                # "Not done" lets it run under its own key. It cannot make it "never ran": its worker may yet thaw.
                if found is not True or early:
                    known = None if isinstance(found, bool) else found
                    answer = known or OutcomeUnknown(reason=_WORKER_DIED, stages=tuple(invocation.stages))
            answer = answer or await self._execute(invocation, claim)
            if isinstance(answer, OutcomeUnknown):
                answer = answer.model_copy(update={"policy": invocation.policy})
            return answer and await self._settle(invocation, answer)

    async def _execute(self, invocation: ToolInvocation, claim: Claim) -> Answer | None:
        repeated = False
        for _ in range(_MAX_STARTS):
            if not await invocation.execute(min(claim.start_by, self._locks.start_by(invocation))):
                return invocation.timed_out() if invocation.repeatable else await self._answer_overdue_write(invocation)
            assert invocation.execution
            if type(invocation.execution.error) is not StartDeadlinePassed:
                if not isinstance(answer := invocation.result(), OutcomeUnknown):
                    return answer
                found = await invocation.reconcile()
                if found is not True or repeated or invocation.context.cancelled:
                    return answer if isinstance(found, bool) else found
                repeated = True  # "Not done" lets it run again under its own key, once.
            await self._claims.take(claim)  # Time has passed. It may start only if the claim is still its own.
            if not claim.held:
                return claim.answer
            if lost := await self._locks.confirm(invocation):
                return lost
        return invocation.result()

    async def _answer_overdue_write(self, invocation: ToolInvocation) -> Answer:
        """Answer a write that timed out.

        It is still running, so "not done" proves nothing, and a late result counts.
        """
        if isinstance(found := await invocation.reconcile(), Returned):
            return found
        self.overdue_writes.start(self._await_late(invocation))
        return OutcomeUnknown(reason=invocation.timeout_message, stages=tuple(invocation.stages))

    async def _await_late(self, invocation: ToolInvocation) -> None:
        assert invocation.execution
        if await invocation.execution.wait(LATE_SECONDS):
            await self._deliver(invocation.call, await self._settle(invocation, invocation.result()))

    async def _load_references(self, invocation: ToolInvocation) -> None:
        """Load the files and redacted values that the call's arguments refer to."""
        if names_attachments(invocation.call):
            await load_arguments(self._runtime, invocation)
        if invocation.tool and invocation.tool.spec.reveals:
            await load_values(self._runtime, invocation, invocation.tool.spec.reveals)

    async def _for_storage(self, invocation: ToolInvocation, answer: Answer) -> Answer:
        """Return the answer as the log stores it: with references for files, and placeholders for redacted values."""
        return await redact_answer(self._runtime, invocation, await store_result(self._runtime, invocation, answer))

    async def _settle(self, invocation: ToolInvocation, answer: Answer) -> Answer:
        return await self._claims.settle(invocation.call, await self._for_storage(invocation, answer))

    async def _deliver(
        self, call: CallTool, answer: Answer, queued_at: float = 0, continued: ContinuationResult | None = None
    ) -> None:
        _ANSWERS[answer.answer].inc()
        await self._answers.send(call, answer, queued_at, continued)


_WORKER_DIED = "Its worker went silent after claiming it."
_RESTORED = OutcomeUnknown(reason="Postgres was restored to an earlier moment, and it may have run since.")


class AnswerSender:
    """Sends answers to their runs: a quick call's in a batch that gets no reply, and any other with a confirmation.

    If a batch is lost, its calls are sent again: a read runs again, and a write has its answer in its claim.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._batches: dict[str, list[bytes]] = {}
        """The encoded answers for each orchestrator's address, to be sent in the next turn of the event loop."""
        self._bytes = 0

    async def send(
        self, call: CallTool, answer: Answer, queued_at: float, continued: ContinuationResult | None
    ) -> None:
        """Send an answer, and return once the call may leave its queue."""
        command = RecordToolAnswer(
            run=call.run, request_seq=call.request_seq, epoch=call.epoch, answer=answer, continued=continued
        )
        if time() - queued_at < _BATCH_SECONDS and call.answer_to and self._add(call.answer_to, command.to_bytes()):
            await asyncio.sleep(0)  # The batch goes first.
            return
        try:
            await retry_while_unavailable(lambda: self._runtime.asker.ask(command, timeout=3))
        except Refused as refused:
            if refused.code != "run_not_found":
                raise

    def _add(self, address: str, encoded: bytes) -> bool:
        """Add an answer to a batch. Return False if it is too large for one, or NATS is unavailable."""
        room = self._runtime.bus.inline_bytes - len(_ENVELOPE)
        if len(encoded) >= room or not self._runtime.bus.up:
            return False
        if self._bytes + len(encoded) >= room:
            self._flush()
        if not self._batches:
            asyncio.get_running_loop().call_soon(self._flush)
        self._batches.setdefault(address, []).append(encoded)
        self._bytes += len(encoded) + 1
        return True

    def _flush(self) -> None:
        batches, self._batches, self._bytes = self._batches, {}, 0
        for address, answers in batches.items():
            self._runtime.bus.tell(subjects.tool_answers(address), _ENVELOPE % b",".join(answers))
