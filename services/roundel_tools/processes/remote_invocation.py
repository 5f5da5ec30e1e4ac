"""A call of a user's tool, whose stages run in a child process."""

import asyncio
from collections.abc import Container
from itertools import count
from math import inf
from typing import Any

from roundel.tools import Tool
from roundel_contracts.conversation import Effect, StageName
from roundel_contracts.tool_calls import Answer, CallTool, OutcomeUnknown
from roundel_tools.child.channel import CallSetup, ChildInternalError, NeedsHistory, ProcessRole, StageReply
from roundel_tools.child.project import ListedTool
from roundel_tools.pipeline.executor import CallNotStarted, ExitCalled
from roundel_tools.pipeline.invocation import PREVIEW_SECONDS, ToolInvocation, WorkerConfig
from roundel_tools.processes.child_process import ChildProcess, ChildRequest, ProcessEnded
from roundel_tools.processes.pool import ProcessPool
from roundel_tools.processes.workflows import WorkflowProcesses

LATE_SECONDS = 3600
"""How long a write may run on after its timeout, and still have its result recorded."""

_PASSED: tuple[StageName, ...] = ("discover", "validate", "authorize", "check_cancel")
_SESSIONS = count(1)


class RemoteTool(Tool[..., Any]):
    """The worker's stand-in for a tool that only its children have imported."""

    def __init__(self, listed: ListedTool) -> None:
        self.spec, self.timeout_seconds, self.hooks = listed.spec, listed.timeout_seconds, listed.hooks


class RemoteInvocation(ToolInvocation):
    """Runs a call's stages in a child. If a shared child dies, all but a write's execution is retried in isolation."""

    execution: ChildRequest | None

    def __init__(
        self, call: CallTool, encoded: bytes, config: WorkerConfig, pool: ProcessPool, workflows: WorkflowProcesses
    ) -> None:
        super().__init__(call, config)
        self._encoded = encoded
        self.tool = None if call.in_code else self.tool
        self._hooks = self.tool.hooks if isinstance(self.tool, RemoteTool) else frozenset()
        self._effect: Effect | None = self.tool.spec.effect if self.tool else None
        self._pool = pool
        self._workflows = workflows
        self._session = next(_SESSIONS)
        self._child: ChildProcess | None = None
        """The child that has admitted the call."""
        self._executing_in: ChildProcess | None = None
        self._is_open = False
        self._alone = False

    @property
    def repeatable(self) -> bool:
        return self.call.pinned_effect != "write" and self._effect != "write"

    @property
    def has_resource(self) -> bool:
        return "resource" in self._hooks

    async def check(self, cancelled: Container[str]) -> Answer | None:
        self.context.cancelled |= self.call.effect in cancelled
        answer: Answer | None = self._outcome(await self._run_stage("admit", self.seconds), "validate")
        return answer

    async def read(self, cancelled: Container[str]) -> Answer:
        self.context.cancelled |= self.call.effect in cancelled
        request = await self._run_stage("read", self.seconds)
        if isinstance(request.error, NeedsHistory):
            raise request.error
        if request.result is None and not isinstance(request.error, CallNotStarted):
            self.stages = [{"stage": stage, "status": "ok", "duration_ms": 0} for stage in _PASSED]
        if request.ended:
            return self.result()
        self.request_stop(timed_out=True, at_once=False)
        return self.timed_out()

    async def preview(self) -> str | None:
        if "previewer" not in self._hooks:
            return None
        request = await self._run_stage("preview", PREVIEW_SECONDS + 1)
        if request.ended and not request.error:
            text: str | None = request.result.value
            return text
        return f"No preview: its process {request.error}." if request.ended else "No preview: it took too long."

    async def resource(self) -> str | Answer | None:
        name: str | Answer | None = self._outcome(await self._run_stage("resource", self.seconds + 1), "execute")
        return name

    async def execute(self, start_by: float = inf) -> bool:
        request = await self._run_stage("execute", self.seconds, start_by)
        if not request.ended:
            request.give_up(LATE_SECONDS)
            self.request_stop(timed_out=True, at_once=False)
        return request.ended

    def result(self) -> Answer:
        assert self.execution
        error = self.execution.error
        if isinstance(error, ProcessEnded | ExitCalled | ChildInternalError) and not self.repeatable:
            return OutcomeUnknown(reason=self._crash_message(self.execution), stages=tuple(self.stages))
        if isinstance(error, NeedsHistory):
            error = CallNotStarted("The call did not begin: the process of its workflow had ended.")
        if isinstance(error, CallNotStarted | asyncio.CancelledError):
            return self._raised(error)
        answer: Answer = self._outcome(self.execution, "execute")
        return answer

    async def reconcile(self) -> Answer | bool:
        if "reconciler" not in self._hooks:
            return False
        request = await self._run_stage("reconcile", self.seconds + 1)
        if not request.ended or request.error:
            return False
        found: Answer | bool = request.result.value
        if not isinstance(found, bool):
            self._apply_reply(request.result)
        return found

    def request_stop(self, *, timed_out: bool, at_once: bool) -> None:
        self.context.cancelled = True
        if self.execution and self._executing_in and not self.execution.stopped:
            self._executing_in.tell("stop_call", self._session, timed_out, at_once)
            if at_once:
                self.execution.cancel()
        elif self._child:
            self._child.tell("stop_call", self._session, timed_out, False)

    def release(self) -> None:
        if child := self._child:
            self._child = None
            if self._is_open:
                child.channel.send_with_next(0, "close_call", self._session)
            child.retired |= (
                bool(self.call.in_code) and child.role is ProcessRole.ALONE
            )  # It holds a workflow's coroutine.
            self._pool.release(child)

    async def _run_stage(self, stage: str, seconds: float, start_by: float = inf) -> ChildRequest:
        """Have a child run one stage, and return the request once it has ended or timed out."""
        executes = stage in ("read", "execute")
        writes = stage == "execute" and not self.repeatable
        if writes and self._alone:  # It was admitted alone, and its state is elsewhere.
            self._alone = False
            self.release()
        while True:
            child, setup = self._child, None
            if not (child and child.usable) or (child.role is ProcessRole.ALONE and child.requests):
                self.release()
                try:
                    child = self._child = await self._choose_child()
                except ProcessEnded as error:
                    return self._not_started(f"The call did not begin: its process {error}.", executes)
                setup = self._call_setup()
            elif stage in ("admit", "read") or not self._is_open:
                setup = self._call_setup()
            request = child.ask("call", self._session, setup, stage, start_by, tool=self.call.tool, writes=writes)
            self._is_open = stage != "read"
            if executes:
                self.execution, self._executing_in = request, child
            if not await child.wait_for(request, seconds) and not executes:
                request.give_up()
            if writes or child.role is ProcessRole.ALONE or not isinstance(request.error, ProcessEnded):
                return request
            if stage == "execute" and self.context.cancelled:  # To admit it again would say that it never began.
                return request
            self._alone = True

    async def _choose_child(self) -> ChildProcess:
        call, pool = self.call, self._pool
        if call.in_code:
            child = await self._workflows.place(call.in_code, call.workspace, alone=self._alone)
        else:
            listed = pool.catalog.tools.get(call.tool)
            if listed and listed.group and not self._alone:
                child = await pool.shared(ProcessRole.STATE, listed.group)
            elif listed and call.pinned_effect == "read" and not self._alone and call.tool not in pool.isolated_tools:
                child = await pool.shared(ProcessRole.ASYNC_READS if listed.is_async else ProcessRole.READS)
            else:
                child = await pool.alone(call.workspace, call.run)
        child.holders += child.role is not ProcessRole.ALONE
        return child

    def _call_setup(self) -> CallSetup:
        return CallSetup(
            self._encoded, self.grant, self.data_urls, self.revealed, self.bad_reference, self.context.cancelled
        )

    def _not_started(self, why: str, executes: bool) -> ChildRequest:
        request = ChildRequest(0, self.call.tool, writes=False)
        request.stop(None, CallNotStarted(why))
        self.execution = request if executes else self.execution
        return request

    def _outcome(self, request: ChildRequest, stage: StageName) -> Any:
        """The value of a request that was answered, or else the call's failure."""
        if not request.ended:
            return self.fail(stage, "tool_timeout", f"The call did not begin. {self.timeout_message}", retryable=True)
        if isinstance(request.error, ProcessEnded | ExitCalled | ChildInternalError):
            return self.fail(stage, "tool_crashed", self._crash_message(request), retryable=True)
        if isinstance(request.error, CallNotStarted):
            return self._raised(request.error)
        if request.error:
            raise request.error
        return self._apply_reply(request.result)

    def _apply_reply(self, reply: StageReply) -> Any:
        value, self.stages, self.policy, self.needs_person, self._effect = reply
        return value

    def _crash_message(self, request: ChildRequest) -> str:
        if isinstance(request.error, ChildInternalError):
            return "Roundel failed in the middle of this call. See the worker's log."
        shared = isinstance(request.error, ProcessEnded) and request.shared
        which = "that it shared with other calls" if shared else "that ran it"
        return f"{self.call.tool} did not return: the process {which} {request.error}."
