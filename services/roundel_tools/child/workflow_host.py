"""Runs Python workflows in a child process: it keeps the coroutines of busy runs, and holds each to a time limit."""

import asyncio
import ctypes
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import iscoroutinefunction
from math import inf
from secrets import token_hex
from time import monotonic
from types import FrameType
from typing import Any, NamedTuple

from roundel.workflows import Workflow
from roundel.workflows.instance import WorkflowInstance
from roundel.workflows.steps import DurableModelRequest, DurableToolCall
from roundel_contracts.activations import WorkflowDecision, WorkflowFault, WorkflowStepRef
from roundel_contracts.base import Failure
from roundel_contracts.problems import Refused
from roundel_contracts.requests.workflows import ActivateWorkflow, AskFrameworkModel
from roundel_service.repeated_values import deduplicate
from roundel_service.settings import Settings
from roundel_service.tasks import Tasks
from roundel_tools.child.durable_models import DurableModelRequests, Publish
from roundel_tools.child.project import ImportedProject
from roundel_tools.pipeline import results
from roundel_tools.pipeline.executor import CallNotStarted, ExitCalled, ToolExecution, ToolExecutor
from roundel_values.digits import encode
from roundel_values.json_values import BadValue, TooMany, clean_text, limit_values, shorten

MAX_LIVE = 5000
IDLE_SECONDS = 30

_THREADS = 128
_GRACE_SECONDS = 1


class _Overrun(BaseException):
    """Raised in the thread of a workflow that has not reached its next step in time."""


class _TimedResult(NamedTuple):
    execution: ToolExecution
    in_time: bool
    where: str = ""
    """Where the code was when its time ran out."""


@dataclass(slots=True)
class _CachedInstance:
    instance: WorkflowInstance
    used_at: float = field(default_factory=monotonic)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    discarded: bool = False


class WorkflowHost:
    def __init__(
        self, project: ImportedProject, tools: ToolExecutor, publish: Publish, on_exhausted: Callable[[], None]
    ) -> None:
        """`on_exhausted` is called when code has been left running that only the end of this process can stop."""
        self.models = DurableModelRequests(project.setup.scrubber, tools, publish)
        self._settings = project.setup.settings
        self._project = project.setup.settings.project.resolve()
        self._registry = project
        self._tools = tools
        self._on_exhausted = on_exhausted
        self._threads = ToolExecutor(_THREADS)
        self._slots = asyncio.Semaphore(_THREADS // 2)
        self._live: OrderedDict[str, _CachedInstance] = OrderedDict()
        self._tasks = Tasks()

    async def find_durable_step(
        self, place: WorkflowStepRef
    ) -> DurableToolCall | DurableModelRequest | WorkflowDecision | None:
        """Find a `durable` agent's tool or request, or the fault that hides it.

        None means that the history is needed.
        """
        live, history = self._live.get(place.key), place.history
        is_current = live and live.instance.workflow is self._workflow(live.instance.start.workflow)
        if live and is_current and (own := live.instance.own_of(place.number, place.asked)):
            live.used_at = monotonic()
            self._live.move_to_end(place.key)
            return own
        if not (history and history.start):
            return None
        name, cause = history.start.workflow, None
        if workflow := self._workflow(name):
            instance = WorkflowInstance(workflow, history.start, self._project)
            mistake = (await self._run(instance, lambda: instance.activate(history))).mistake
            own, cause = instance.own_of(place.number, place.asked), mistake and mistake.cause
            if own and not mistake:  # It is kept, since its agent's toolsets close when it is dropped.
                self._keep(f"{place.key} {token_hex(4)}" if place.key in self._live else place.key, instance)
                return own
            self._tasks.start(self._close(_CachedInstance(instance)))
        cause = cause or Failure(code="workflow_changed", message=f"{name} no longer comes to `{place.asked.what}`.")
        return self._mistake(cause.code, cause.message, self._registry.code_version)

    async def drop_idle(self) -> None:
        while self._live and next(iter(self._live.values())).used_at < monotonic() - IDLE_SECONDS:
            self._drop(next(iter(self._live)))

    async def activate(self, request: ActivateWorkflow) -> WorkflowDecision | None:
        """Run a workflow's code to its next decision. Return None if this process needs the whole history."""
        code, history, live = (
            f"{request.pool}:{self._registry.code_version}",
            request.history,
            self._live.get(request.key),
        )
        if live and (
            live.instance.workflow is not self._workflow(live.instance.start.workflow)
            or not live.instance.can_take(history)
        ):
            self._drop(request.key)
            live = None
        if live is None and history.start is None:
            return None
        if history.start and not live and not self._workflow(history.start.workflow):
            why = (
                " ".join(map(str, self._registry.workflow_findings))
                or "It was renamed, removed or moved to another pool."
            )
            return self._mistake(
                "workflow_changed", f"The pool {request.pool} has no workflow {history.start.workflow}. {why}", code
            )
        is_rebuilt = live is None
        if live is None:
            assert history.start
            workflow = self._registry.workflows[history.start.workflow]
            live = self._keep(request.key, WorkflowInstance(workflow, history.start, self._project))
        live.used_at = monotonic()
        self._live.move_to_end(request.key)
        async with live.lock:
            if live.discarded or not live.instance.can_take(history):
                return None
            decision = await self._run(live.instance, lambda: live.instance.activate(history))
            decision = within_limits(decision, live.instance.start.workflow, self._settings)
            function = None if request.function is None else live.instance.function_of(request.function)
            if (
                live.instance.loop.stopped
                or decision.mistake
                or (decision.done and not decision.cancels and not function)
            ):
                live.discarded = True
                if self._live.get(request.key) is live:
                    self._drop(request.key)
        if mistake := decision.mistake:  # Another worker may have asked for other steps than this coroutine did.
            sure = is_rebuilt or mistake.cause.code != "workflow_changed"
            return self._mistake(mistake.cause.code, mistake.cause.message, code) if sure else None
        if request.function is not None:
            return await self._call(function)
        return deduplicate(self._scrubbed(decision))

    async def run_ahead(self, request: ActivateWorkflow) -> WorkflowDecision | None:
        """Activate for a `Continuation`, which may be stale. A coroutine that has moved on is left as it is."""
        live = self._live.get(request.key)
        fits = live and not live.lock.locked() and live.instance.can_take(request.history)
        return await self.activate(request) if fits else None

    async def ask_model(self, request: AskFrameworkModel) -> WorkflowDecision | None:
        found = await self.find_durable_step(request.in_code)
        if isinstance(found, DurableModelRequest):
            return await self.models.ask(request, found)
        if isinstance(found, WorkflowDecision) and (mistake := found.mistake):
            return self._mistake(mistake.cause.code, mistake.cause.message, f"{request.pool}:{mistake.code}")
        return None

    def _workflow(self, name: str) -> Workflow[Any, Any] | None:
        return self._registry.workflows.get(name)

    async def _run(self, instance: WorkflowInstance, work: Callable[[], Any]) -> WorkflowDecision:
        def halt(frame: FrameType | None) -> str:
            instance.loop.stopped = True
            return instance.where(frame)

        execution, in_time, where = await self._timed(work, halt)
        if in_time and execution.error is None:
            decision: WorkflowDecision = execution.result
            return decision
        seconds = self._settings.strategy_seconds
        slow = f"has run for {seconds:g} s with no step (ROUNDEL_STRATEGY_SECONDS). Move slow work into ctx.step."
        why = f"{halt(None)} raised {execution.error!r}" if in_time else f"{where} {slow}"
        return self._mistake("workflow_bug", why, "")

    async def _timed(
        self, work: Callable[[], Any], halt: Callable[[FrameType | None], str] = lambda _: ""
    ) -> _TimedResult:
        """Run `work` in a thread. At its timeout, call `halt` and interrupt it, so that it holds up no other run."""
        running, lock = list[int](), threading.Lock()

        def watched() -> Any:
            running.append(threading.get_ident())
            try:
                return work()
            finally:
                with lock:
                    running.clear()

        async with self._slots:
            execution = self._threads.start(watched, {}, inf)
            ended = await execution.wait(self._settings.strategy_seconds)
        if isinstance(execution.error, CallNotStarted):
            raise Refused(503, "worker_busy", "Workflows that never returned hold all of this worker's threads.")
        if ended:
            return _TimedResult(execution, True)
        with lock:
            where = halt(sys._current_frames().get(running[0]) if running else None)
            for thread in running:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(_Overrun))
        asyncio.get_running_loop().call_later(_GRACE_SECONDS, lambda: execution.stopped or self._on_exhausted())
        return _TimedResult(execution, False, where)

    async def _call(self, function: Callable[[], Any] | None) -> WorkflowDecision:
        if function is None:
            return _failed("cancelled", "Its workflow no longer waits for it.")
        config, settings = self._registry.config_for(""), self._settings
        execution = self._tools.start(_as_a_coroutine(function) if iscoroutinefunction(function) else function, {}, inf)
        if not await execution.wait(settings.tool_seconds):
            execution.cancel()
            return _failed("tool_timeout", f"It took longer than {settings.tool_seconds:g} s (ROUNDEL_TOOL_SECONDS).")
        if isinstance(execution.error, ExitCalled):
            return _failed("tool_crashed", f"The function did not return: its process {execution.error}.")
        if error := execution.error:
            return _failed("tool_error", config.scrubber.text(f"{type(error).__name__}: {results.message_of(error)}"))
        try:
            value, _ = results.formatted(
                execution.result, config.scrubber, settings.max_result_bytes, settings.max_depth, settings.max_values
            )
        except BadValue as bad:
            return _failed("bad_result", f"The function ran, but its result cannot be kept: {bad}.")
        return WorkflowDecision(done=True, output=value)

    def _scrubbed(self, decision: WorkflowDecision) -> WorkflowDecision:
        scrub = self._registry.config_for("").scrubber.value
        commands = tuple(
            each.model_copy(
                update={
                    "input": scrub(each.input),
                    "value": scrub(each.value),
                    "documents": tuple(map(scrub, each.documents)),
                }
            )
            for each in decision.commands
        )
        error = decision.error and decision.error.model_copy(
            update={"message": scrub(clean_text(decision.error.message))}
        )
        return decision.model_copy(update={"commands": commands, "output": scrub(decision.output), "error": error})

    def _mistake(self, code: str, message: str, version: str) -> WorkflowDecision:
        message = shorten(self._registry.config_for("").scrubber.text(clean_text(message)), 2000)
        return WorkflowDecision(mistake=WorkflowFault(cause=Failure(code=code, message=message), code=version))

    def _keep(self, key: str, instance: WorkflowInstance) -> _CachedInstance:
        live = self._live[key] = _CachedInstance(instance)
        if len(self._live) > MAX_LIVE:
            self._drop(next(iter(self._live)))
        return live

    def _drop(self, key: str) -> None:
        self._tasks.start(self._close(self._live.pop(key)))

    async def _close(self, live: _CachedInstance) -> None:
        async with live.lock:
            live.discarded = True
            if live.instance.loop.tasks and not live.instance.loop.stopped:
                await self._run(live.instance, live.instance.drop)


def _as_a_coroutine(function: Callable[[], Any]) -> Callable[[], Any]:
    async def call() -> Any:
        return await function()

    return call


def _failed(code: str, message: str) -> WorkflowDecision:
    return WorkflowDecision(
        done=True, error=Failure(code=code, message=shorten(clean_text(message), 4000), retryable=True)
    )


def within_limits(decision: WorkflowDecision, workflow: str, settings: Settings) -> WorkflowDecision:
    """Replace a decision that asks for too much by a fault, so that the run pauses before any of it is recorded."""
    excess = _excess(decision, workflow, settings)
    return (
        WorkflowDecision(mistake=WorkflowFault(cause=Failure(code="workflow_bug", message=excess)))
        if excess
        else decision
    )


def _excess(decision: WorkflowDecision, workflow: str, settings: Settings) -> str | None:
    if len(commands := decision.commands) > (most := settings.max_fan_out):
        limit = f"the limit is {most} (ROUNDEL_MAX_FAN_OUT). Begin fewer at a time, with an asyncio.Semaphore."
        return f"{commands[most].asked.where} begins {len(commands)} steps at once, and {limit}"
    values = [(f"{it.asked.where} gives `{it.asked.what}`", [it.input, it.value]) for it in commands]
    total = 0
    for who, value in (*values, (f"{workflow} returns", [decision.output, decision.error])):
        if (size := len(encode(value))) > settings.max_body_bytes:
            limit = f"the limit is {settings.max_body_bytes} (ROUNDEL_MAX_BODY_BYTES)"
            return f"{who} {size} bytes, and {limit}. Pass an id or a file, and fetch the rest in a tool."
        total += size
    if total > min(settings.max_values, settings.max_result_bytes) and (excess := _total_excess(decision, settings)):
        who = f"{commands[-1].asked.where} gives the steps that begin together" if commands else f"{workflow} returns"
        return f"{who} {excess}. Pass ids or files, or begin fewer steps at a time, with an asyncio.Semaphore."
    return None


def _total_excess(decision: WorkflowDecision, settings: Settings) -> str | None:
    """Hold a whole decision to the limits of a tool's result, since the orchestrator parses it in one call."""
    content = encode(
        [decision.output, *(each for it in deduplicate(decision).commands for each in (it.input, it.value))]
    )
    if len(content) > settings.max_result_bytes:
        return f"{len(content)} bytes, and the limit is {settings.max_result_bytes} (ROUNDEL_MAX_RESULT_BYTES)"
    try:
        limit_values(content.decode(), settings.max_values)
    except TooMany:
        return f"more than {settings.max_values} values (ROUNDEL_MAX_VALUES)"
    return None
