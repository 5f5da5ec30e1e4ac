"""Takes each request to its one answer. A read simply runs; anything else goes through its claim."""

import asyncio
import random
from math import inf

from prometheus_client import Counter, Gauge

from roundel_bus.wire import Message
from roundel_bus.work import Job
from roundel_contracts.problems import Refused
from roundel_contracts.requests import CallsCancelled, RecordToolAnswer, RevokeCall, Revoked
from roundel_contracts.tool_calls import Answer, CallTool, Errored, NeedsApproval, OutcomeUnknown, Returned
from roundel_service import genai, spans, tracing
from roundel_service.runtime import Runtime
from roundel_service.tasks import Tasks, insist
from roundel_tools.claims import Claim, Claims
from roundel_tools.executing import TooLate
from roundel_tools.grants import Grants
from roundel_tools.pipeline import Passage
from roundel_tools.plugins import Changed, Plugins
from roundel_tools.toolbox import Toolbox
from roundel_tools.turns import Turns

MAX_DELIVERIES = 8
"""A call that has been handed out this often is taken to be what kills its workers."""

_MAX_CANCELLED = 10_000
_MAX_STARTS = 5
_POLL_SECONDS = 0.5
_LATE_SECONDS = 3600

_IN_HAND = Gauge("roundel_tool_calls_in_hand", "Requests that this worker has taken and not yet answered")
_COUNTER = Counter("roundel_tool_answers", "Answers that this worker gave", ["answer"])
_ANSWERS = {answer: _COUNTER.labels(answer) for answer in ("returned", "errored", "ask", "allowed", "unknown")}


class Calls:
    def __init__(self, runtime: Runtime, toolbox: Toolbox, claims: Claims, turns: Turns, grants: Grants) -> None:
        self.stragglers = Tasks()
        """Wait for writes that have outrun their time."""
        self._runtime = runtime
        self._toolbox = toolbox
        self._claims = claims
        self._turns = turns
        self._grants = grants
        self._plugins = Plugins(runtime)
        self._in_hand: dict[tuple[str, int], Passage] = {}
        self._cancelled: dict[str, None] = {}
        _IN_HAND.set_function(lambda: len(self._in_hand))

    async def work(self, job: Job) -> None:
        call = CallTool.from_bytes(job.body)
        tracing.enter(call.traceparent, call.run, call.step)
        if not spans.are_on():
            await self._see_through(call, job)
            return
        with spans.around(f"execute_tool {call.tool}", tracing.derived(call.traceparent, call.run, call.step)) as span:
            answer = await self._see_through(call, job)
            span.attributes = genai.of_call(call, answer)
            span.error = answer.error.code if isinstance(answer, Errored) else None

    async def _see_through(self, call: CallTool, job: Job) -> Answer | None:
        key = call.effect, call.request_seq
        if key in self._in_hand:  # Sent again after the queue was lost. Keep its place until the first is done.
            while key in self._in_hand:
                await asyncio.sleep(_POLL_SECONDS)
            return None
        passage = self._in_hand[key] = Passage(call, self._toolbox.workshop_for(call.tool))
        try:
            if job.deliveries > 2:  # Calls that die together come back together. Let the innocent ones finish.
                await asyncio.sleep(random.random())
            while call.epoch >= self._runtime.log.epoch:
                if call.plugin:
                    if job.deliveries == 1 and (answer := await self._read_as_last_time(call)):
                        await self._deliver(call, answer)
                        return answer
                    passage = self._in_hand[key] = await self._plugins.passage(call, self._toolbox.workshop_for(""))
                if answer := await self._answer(passage, job):
                    await self._deliver(call, answer)
                    return answer
                await asyncio.sleep(_POLL_SECONDS)  # A live worker holds the claim. Stand by in case it dies.
                passage = self._in_hand[key] = Passage(call, self._toolbox.workshop_for(call.tool))
        finally:
            del self._in_hand[key]
        return None

    async def revoke(self, command: RevokeCall) -> Revoked:
        passage = Passage(command.call, self._toolbox.workshop_for(command.call.tool))
        passage.admit(())
        passage.stages.clear()
        refusal = passage.fail("check_cancel", "cancelled", "The call was stopped before it began.")
        return Revoked(answer=await self._claimed(passage, _RESTORED if passage.doubtful else refusal))

    def take_cancellation(self, message: Message) -> None:
        """A read is stopped. A write is only told, since stopping it midway would leave its outcome unknown."""
        effects = set(CallsCancelled.from_bytes(message.data).effects)
        self._cancelled.update(dict.fromkeys(effects))
        while len(self._cancelled) > _MAX_CANCELLED:
            del self._cancelled[next(iter(self._cancelled))]
        for passage in self._in_hand.values():
            if passage.call.effect in effects:
                passage.context.cancelled = True
                if passage.execution and passage.call.pinned_effect == "read":
                    passage.execution.cancel()

    async def _answer(self, passage: Passage, job: Job) -> Answer | None:
        call = passage.call
        early = passage.admit(self._cancelled)
        if isinstance(early, NeedsApproval):
            early = await self._before_asking(passage, early)
        if early is None and job.deliveries > MAX_DELIVERIES:
            early = passage.fail("execute", "worker_lost", f"Workers died {MAX_DELIVERIES} times on this call.")
        if call.check_only or call.pinned_effect == "read":
            return early or (passage.result() if await passage.execute() else self._timed_out(passage))
        early = early or (_RESTORED.model_copy(update={"policy": passage.policy}) if passage.doubtful else None)
        if early or not (passage.tool and passage.tool.resource):
            return await self._claimed(passage, early)
        try:
            return await self._claimed(passage, await self._turns.take(passage, job))
        finally:
            self._turns.give_back(passage)

    async def _read_as_last_time(self, call: CallTool) -> Answer | None:
        """Only an execution counts, since that alone is checked against the plugin as it is now."""
        passage = self._plugins.as_last_time(call, self._toolbox.workshop_for(""))
        if passage is None or passage.admit(self._cancelled):
            return None
        self._in_hand[call.effect, call.request_seq] = passage
        if not await passage.execute():
            return self._timed_out(passage)
        return None if passage.execution and isinstance(passage.execution.error, Changed) else passage.result()

    async def _before_asking(self, passage: Passage, question: NeedsApproval) -> Answer | None:
        passage.grant = await insist(lambda: self._grants.covering(passage.call, question))
        if passage.grant is None:
            return question.model_copy(update={"preview": await passage.preview()})
        passage.stages.clear()
        return passage.admit(self._cancelled)

    async def _claimed(self, passage: Passage, early: Answer | None) -> Answer | None:
        """With `early`, that is the answer unless an execution has begun. None while another worker is at it."""
        with self._claims.attempt(passage.call) as claim:
            await self._claims.take(claim, early)
            if not claim.held:
                return claim.answer
            answer = early
            if claim.inherited and (early or not passage.repeatable):
                found = not passage.doubtful and await passage.reconcile()
                # "Not done" lets it run under its own key. It cannot make it "never ran": its worker may yet thaw.
                if found is not True or early:
                    known = None if isinstance(found, bool) else found
                    answer = known or OutcomeUnknown(reason=_WORKER_DIED, stages=tuple(passage.stages))
            answer = answer or await self._execute(passage, claim)
            if isinstance(answer, OutcomeUnknown):
                answer = answer.model_copy(update={"policy": passage.policy})
            return answer and await self._claims.settle(passage.call, answer)

    async def _execute(self, passage: Passage, claim: Claim) -> Answer | None:
        repeated = False
        for _ in range(_MAX_STARTS):
            if not await passage.execute(min(claim.start_by, passage.hold.start_by if passage.hold else inf)):
                return self._timed_out(passage) if passage.repeatable else await self._outran(passage)
            assert passage.execution
            if type(passage.execution.error) is not TooLate:
                if not isinstance(answer := passage.result(), OutcomeUnknown):
                    return answer
                found = await passage.reconcile()
                if found is not True or repeated or passage.context.cancelled:
                    return answer if isinstance(found, bool) else found
                repeated = True  # "Not done" lets it run again under its own key, once.
            await self._claims.take(claim)  # Time has passed. It may start only if the claim is still its own.
            if not claim.held:
                return claim.answer
            if lost := await self._turns.confirm(passage):
                return lost
        return passage.result()

    def _timed_out(self, passage: Passage) -> Answer:
        assert passage.execution
        passage.execution.cancel()
        return passage.fail("execute", "tool_timeout", passage.too_long, retryable=True)

    async def _outran(self, passage: Passage) -> Answer:
        """It is still running, so the hook's "not done" proves nothing. Its result counts whenever it comes."""
        assert passage.execution
        passage.execution.forbid()
        if isinstance(found := await passage.reconcile(), Returned):
            return found
        self.stragglers.start(self._await_late(passage))
        return OutcomeUnknown(reason=passage.too_long, stages=tuple(passage.stages))

    async def _await_late(self, passage: Passage) -> None:
        assert passage.execution
        if await passage.execution.wait(_LATE_SECONDS):
            await self._deliver(passage.call, await self._claims.settle(passage.call, passage.result()))

    async def _deliver(self, call: CallTool, answer: Answer) -> None:
        _ANSWERS[answer.answer].inc()
        command = RecordToolAnswer(run=call.run, request_seq=call.request_seq, epoch=call.epoch, answer=answer)
        try:
            await insist(lambda: self._runtime.asker.ask(command, timeout=3))
        except Refused as refused:
            if refused.code != "run_not_found":
                raise


_WORKER_DIED = "Its worker went silent after claiming it."
_RESTORED = OutcomeUnknown(reason="Postgres was restored to an earlier moment, and it may have run since.")
