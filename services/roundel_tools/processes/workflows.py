"""Takes the requests for Python workflows and users' strategies to child processes."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from datetime import timedelta
from functools import partial
from secrets import token_hex
from time import monotonic
from typing import Any, TypeAlias

from roundel_bus.wire import Message
from roundel_contracts.activations import (
    ContinuationResult,
    FrameworkAnswer,
    StepEnding,
    WorkflowDecision,
    WorkflowFault,
    WorkflowHistory,
    WorkflowStepRef,
)
from roundel_contracts.base import Failure, Json
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.requests.workflows import (
    ActivateWorkflow,
    ActivationReply,
    AskFrameworkModel,
    CodeVersion,
    EvaluateStrategy,
    GetCodeVersion,
    StrategyEvaluated,
)
from roundel_contracts.tool_calls import CallTool
from roundel_core.strategies.custom import decision_to_json
from roundel_core.strategies.evaluation import strategy_failed, strategy_timed_out
from roundel_service.repeated_values import deduplicate, expand
from roundel_service.runtime import Runtime
from roundel_service.tasks import Tasks, retry_while_unavailable
from roundel_service.thread_pool import run_in_thread
from roundel_tools.child.channel import NeedsHistory, ProcessRole
from roundel_tools.child.durable_models import MODEL_SECONDS
from roundel_tools.child.workflow_host import IDLE_SECONDS
from roundel_tools.pipeline.executor import ExitCalled
from roundel_tools.processes.child_process import ChildProcess, ProcessEnded
from roundel_tools.processes.pool import ProcessPool
from roundel_values.json_values import is_larger_than
from roundel_values.pieces import LARGE_BYTES

StepRequest: TypeAlias = CallTool | ActivateWorkflow | AskFrameworkModel
RunAhead: TypeAlias = Callable[[ActivateWorkflow], Awaitable[WorkflowDecision | None]]
_MAX_COROUTINES = 20_000
_MARGIN_SECONDS = 2
"""Added to the timeout of workflow code. The child enforces that; the worker's is for when the child cannot."""
_AHEAD_SECONDS = 0.1
"""How long a step's outcome is held back from the log, so that the code's next decision can go with it."""
_REPLY_SECONDS = 2
"""How long until a request is answered with "busy, ask again", which shows that the worker is alive."""


class WorkflowProcesses:
    """Gives each workflow's runs one shared child.

    If that dies, each run that was active there retries in isolation.
    """

    def __init__(self, runtime: Runtime, pool: ProcessPool) -> None:
        self.worker = token_hex(8)
        self._runtime = runtime
        self._settings = runtime.settings
        self._pool = pool
        self._names: OrderedDict[str, str] = OrderedDict()
        """The workflow of each coroutine, by its key."""
        self._suspects: set[str] = set()
        self._in_flight: dict[tuple[str, int], asyncio.Task[Any]] = {}
        self._tasks = Tasks()

    async def code_version(self, query: GetCodeVersion) -> CodeVersion:
        return CodeVersion(code=f"{query.pool}:{self._pool.catalog.code_version}")

    async def activate(self, request: ActivateWorkflow) -> ActivationReply:
        task = await self._answer_or_busy(request, self._activate_and_continue)
        return task.result() if task else ActivationReply(worker=self.worker, busy=True)

    async def ask_model(self, request: AskFrameworkModel) -> ActivationReply:
        task = await self._answer_or_busy(request, self._ask_model_and_continue)
        return task.result() if task else ActivationReply(worker=self.worker, busy=True)

    async def continued(self, step: StepRequest, output: Json, began: float) -> ContinuationResult | None:
        """Get the workflow's next decision after a step that `began` here, on the monotonic clock."""
        return await continue_after(step, output, monotonic() - began, self._run_ahead)

    async def evaluate(self, request: EvaluateStrategy) -> StrategyEvaluated:
        task = await self._answer_or_busy(request, self._evaluate)
        return StrategyEvaluated(worker=self.worker, decision=task.result() if task else None)

    def on_cancellation(self, message: Message) -> None:
        for child in self._pool.children:
            if any(each.tool == "model" for each in child.requests.values()):
                child.tell("cancel_models", message)

    async def place(self, step: WorkflowStepRef, workspace: str, *, alone: bool) -> ChildProcess:
        """The process for a `durable` agent's tool. Raises `NeedsHistory`."""
        if alone:
            self._suspects.add(step.key)
        return await self._place(step.key, step.history, workspace)

    async def _place(self, key: str, history: WorkflowHistory | None, workspace: str) -> ChildProcess:
        start = history and history.start
        if start:
            self._names[key] = start.workflow
            if len(self._names) > _MAX_COROUTINES:
                self._suspects.discard(self._names.popitem(last=False)[0])
        elif key in self._suspects or key not in self._names:
            raise NeedsHistory
        self._names.move_to_end(key)
        if key in self._suspects:
            self._suspects.remove(key)
            return await self._pool.alone(workspace, key)
        is_known = self._names[key] in self._pool.catalog.workflows.documents
        return await self._pool.shared(ProcessRole.WORKFLOWS, self._names[key] if is_known else "")

    async def _answer_or_busy(
        self,
        request: ActivateWorkflow | AskFrameworkModel | EvaluateStrategy,
        answer: Callable[[Any], Coroutine[Any, Any, Any]],
    ) -> asyncio.Task[Any] | None:
        """Start or rejoin the task that answers a request. Return it once done, or None after `_REPLY_SECONDS`."""
        key = request.key, request.request_seq
        if (task := self._in_flight.get(key)) is None:
            task = self._in_flight[key] = self._tasks.start(answer(request))
        if not (await asyncio.wait([task], timeout=_REPLY_SECONDS))[0]:
            task.add_done_callback(
                lambda _: asyncio.get_running_loop().call_later(IDLE_SECONDS, self._in_flight.pop, key, None)
            )
            return None
        self._in_flight.pop(key, None)
        return task

    async def _run_ahead(self, request: ActivateWorkflow) -> WorkflowDecision | None:
        with suppress(NeedsHistory, ProcessEnded):
            asked = (await self._place(request.key, None, "")).ask("run_ahead", request)
            if await asked.wait(_AHEAD_SECONDS) and asked.result:
                code = f"{request.pool}:{self._pool.catalog.code_version}"
                return await _redact_decision(self._runtime, request, asked.result, code)
        return None

    async def _activate_and_continue(self, request: ActivateWorkflow) -> ActivationReply:
        began, decision = monotonic(), await self._activate(request)
        has_returned = decision and decision.done and not decision.error
        continued = await self.continued(request, decision.output, began) if decision and has_returned else None
        return ActivationReply(worker=self.worker, decision=decision, continued=continued)

    async def _ask_model_and_continue(self, request: AskFrameworkModel) -> ActivationReply:
        began, decision, continued = monotonic(), await self._ask_model(request), None
        if request.continuation and decision and decision.output and not decision.error:
            message = FrameworkAnswer.model_validate(decision.output).message
            continued = await self.continued(request, message.model_dump(mode="json"), began)
        return ActivationReply(worker=self.worker, decision=decision, continued=continued)

    async def _activate(self, request: ActivateWorkflow) -> WorkflowDecision | None:
        """Run an activation in a child. Return None if the child needs the whole history."""
        seconds = self._settings.strategy_seconds + (0 if request.function is None else self._settings.tool_seconds)
        decision = await self._ask("activate", request, request.history, seconds)
        code = f"{request.pool}:{self._pool.catalog.code_version}"
        if not isinstance(decision, _Unanswered):
            return decision and await _redact_decision(self._runtime, request, decision, code)
        if not decision.is_to_blame:
            return None
        if request.function is not None:
            error = Failure(code=decision.code, message=f"The function did not return: {decision}.", retryable=True)
            return WorkflowDecision(done=True, error=error)
        cause = Failure(
            code="workflow_bug", message=f"{self._names.get(request.key)} did not come to its next step: {decision}."
        )
        return WorkflowDecision(mistake=WorkflowFault(cause=cause, code=code))

    async def _ask_model(self, request: AskFrameworkModel) -> WorkflowDecision | None:
        decision = await self._ask("ask_model", request, request.in_code.history, MODEL_SECONDS)
        if not isinstance(decision, _Unanswered):
            return decision and await _redact_model_answer(self._runtime, request, decision)
        if not decision.is_to_blame:  # The request may have been made, so the budgets must count it.
            raise Unavailable(f"The model's request was cut off: {decision}.")
        return WorkflowDecision(done=True, error=Failure(code="model_error", message=f"It did not return: {decision}."))

    async def _ask(
        self,
        method: str,
        request: ActivateWorkflow | AskFrameworkModel,
        history: WorkflowHistory | None,
        seconds: float,
    ) -> "WorkflowDecision | _Unanswered | None":
        try:
            child = await self._place(request.key, history, "")
        except NeedsHistory:
            return None
        except ProcessEnded as error:
            raise Unavailable(f"A process for the workflow {error}.") from None
        asked = child.ask(method, request, tool="model" if method == "ask_model" else "")
        if not await child.wait_for(asked, seconds + _MARGIN_SECONDS):
            asked.give_up()
            child.retired = True
        if alone := child.role is ProcessRole.ALONE:
            child.retired = True  # It holds a coroutine that nothing will come back to.
            self._pool.release(child)
        if asked.ended and not isinstance(asked.error, ProcessEnded | ExitCalled):
            if asked.error:
                raise asked.error
            decision: WorkflowDecision | None = asked.result
            return decision
        if not (alone := alone or not (asked.shared or len(child.requests) > 1)):
            self._suspects.add(request.key)
        if asked.ended:
            return _Unanswered("tool_crashed", f"its process {asked.error}", is_to_blame=alone)
        return _Unanswered("tool_timeout", f"it held its process for over {seconds:g} s", is_to_blame=alone)

    async def _evaluate(self, request: EvaluateStrategy) -> Json:
        try:
            child = await self._pool.alone("", request.key)
        except ProcessEnded as error:
            raise Unavailable(f"A process for the strategy {error}.") from None
        asked = child.ask("evaluate", request)
        if not await asked.wait(self._settings.strategy_seconds):
            child.kill("took too long")
        self._pool.release(child)
        if not asked.ended:
            return decision_to_json(strategy_timed_out(request.strategy, self._settings.strategy_seconds))
        return (
            decision_to_json(strategy_failed(request.strategy, f"Its process {asked.error}."))
            if asked.error
            else asked.result
        )


class _Unanswered(Exception):
    """A request was not answered. Only one that was alone in its process is surely the cause."""

    def __init__(self, code: str, how: str, *, is_to_blame: bool) -> None:
        super().__init__(how)
        self.code, self.is_to_blame = code, is_to_blame


async def _redact_model_answer(
    runtime: Runtime, request: AskFrameworkModel, decision: WorkflowDecision
) -> WorkflowDecision:
    """Redact what a `durable` agent's model said, before the agent or the log gets it."""
    if not runtime.configuration.redact:
        return decision
    answer = decision.output and FrameworkAnswer.model_validate(decision.output)
    said = decision.model_copy(update={"output": answer})
    try:
        hidden = await retry_while_unavailable(partial(runtime.redactor.redact, request.workspace, request.run, said))
    except Refused as refused:
        return WorkflowDecision(done=True, error=Failure(code=refused.code, message=str(refused)))
    return hidden.model_copy(update={"output": hidden.output and hidden.output.model_dump()})


async def _redact_decision(
    runtime: Runtime, request: ActivateWorkflow, decision: WorkflowDecision, code: str
) -> WorkflowDecision:
    """Redact all that a workflow's code asks for and returns, and the result of a `ctx.step`."""
    if not runtime.configuration.redact:
        return decision
    try:  # Each copy of a value is redacted in its own place, since the field that holds it may be a listed one.
        redact = partial(runtime.redactor.redact, request.workspace, request.run, expand(decision))
        redacted = await retry_while_unavailable(redact)
        return await run_in_thread(request.workspace, deduplicate, redacted, only_if=bool(decision.repeats))
    except Refused as refused:
        return WorkflowDecision(
            mistake=WorkflowFault(cause=Failure(code="workflow_bug", message=str(refused)), code=code)
        )


async def continue_after(
    step: StepRequest, output: Json, seconds: float, run_ahead: RunAhead
) -> ContinuationResult | None:
    """Give a workflow a step's output before the log has it, so that its next decision can share that commit.

    `seconds` is how long the step took here. Returns None if it came with no `Continuation`, or its output is large.
    """
    if (continuation := step.continuation) is None or is_larger_than(output, LARGE_BYTES):
        return None
    ending = StepEnding(number=continuation.number, at=continuation.sent_at + timedelta(seconds=seconds), output=output)
    history = continuation.history.model_copy(update={"ended": (ending,)})
    where = {"pool": continuation.pool, "key": continuation.key, "workspace": step.workspace, "run": step.run}
    return ContinuationResult(
        key=continuation.key,
        ended_at=ending.at,
        ending=ending.digest,
        endings=history.ended_from + 1,
        decision=await run_ahead(ActivateWorkflow(**where, request_seq=0, history=history)),
    )
