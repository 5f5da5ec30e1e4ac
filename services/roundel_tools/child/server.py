"""A child's main loop, which answers its worker's requests with the project's code."""

import asyncio
import os
import signal
import socket
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NoReturn

import structlog
import uvloop

from roundel.workflows.steps import DurableModelRequest, DurableToolCall
from roundel_bus.wire import Message
from roundel_contracts.base import Json
from roundel_contracts.problems import Refused
from roundel_contracts.requests.workflows import EvaluateStrategy
from roundel_contracts.tool_calls import CallTool
from roundel_core.strategies.custom import activation_from_json, decision_to_json
from roundel_service import tracing
from roundel_tools.child import durable_tools
from roundel_tools.child.channel import (
    CallSetup,
    ChildChannel,
    ChildInternalError,
    NeedsHistory,
    ProcessRole,
    StageReply,
)
from roundel_tools.child.fork_server import how_it_ended, leads_other_processes
from roundel_tools.child.project import ImportedProject
from roundel_tools.child.workflow_host import WorkflowHost
from roundel_tools.pipeline.executor import ExitCalled, StartDeadlinePassed, ToolExecutor
from roundel_tools.pipeline.invocation import ToolInvocation

_SHARED_PROCESSES: set[int] = set()
"""This process's id, if other calls have state or writes in it. A process that a tool forks has another."""

logger = structlog.get_logger()


def serve(project: ImportedProject, connection: socket.socket) -> None:
    async def run() -> None:
        server = ChildServer(project, connection)
        while True:
            await asyncio.sleep(5)
            await server.workflows.drop_idle()

    # This process ignores SIGTERM, but `multiprocessing` must be able to end those that a tool forks.
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    loop = uvloop.new_event_loop()
    running = loop.create_task(run())
    while not running.done():
        with suppress(SystemExit, KeyboardInterrupt):  # In a task that a tool started. Whoever awaits it gets it too.
            loop.run_until_complete(running)


class ChildServer:
    """Dispatches messages, each a number, a method's name and its arguments. The number 0 asks for no reply."""

    def __init__(self, project: ImportedProject, connection: socket.socket) -> None:
        self._project = project
        self._channel = ChildChannel(connection, self._on_message, lambda: os.killpg(0, signal.SIGKILL))
        self._executor = ToolExecutor(max(8, project.setup.slots * 3), self._report_exhausted)
        project.run_with(self._executor)
        self.workflows = WorkflowHost(project, self._executor, self._publish, self._report_exhausted)
        self.activate, self.ask_model = self.workflows.activate, self.workflows.ask_model
        self.run_ahead = self.workflows.run_ahead
        self._calls: dict[int, ToolInvocation] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def configure(self, role: ProcessRole) -> None:
        self._executor.runs_async_here = role in (ProcessRole.ASYNC_READS, ProcessRole.WORKFLOWS)
        if role in (ProcessRole.STATE, ProcessRole.WORKFLOWS):
            _SHARED_PROCESSES.add(os.getpid())

    def ping(self) -> None:
        self._channel.send(0, "pong", None)

    def say_if_idle(self) -> None:
        """Report that this process is idle, unless a thread, task or program that a call left behind is running."""
        if not (self._executor.has_work_left_behind() or leads_other_processes()):
            self._channel.send(0, "idle", None)

    def stop_call(self, session: int, timed_out: bool, at_once: bool) -> None:
        def stop() -> None:
            if invocation := self._calls.get(session):
                invocation.request_stop(timed_out=timed_out, at_once=at_once)

        asyncio.get_running_loop().call_soon(stop)  # After a request that came in the same read has begun.

    def close_call(self, session: int) -> None:
        asyncio.get_running_loop().call_soon(self._calls.pop, session, None)

    def cancel_models(self, message: Message) -> None:
        self.workflows.models.on_cancellation(message)

    async def call(self, session: int, setup: CallSetup | None, stage: str, start_by: float) -> StageReply:
        """Run one stage of a call.

        With a `setup`, the call is admitted first, and not executed if that gives an answer.
        """
        value: Any = None
        invocation = self._calls[session] = await self._invocation(setup) if setup else self._calls[session]
        call = invocation.call
        tracing.set_context(call.traceparent, call.run, call.step)
        if setup:
            value = invocation.admit([call.effect] if setup.cancelled else ())
        if stage in ("read", "execute") and value is None:
            value = await self._execute(invocation, start_by)
        elif stage in ("preview", "reconcile") or (stage == "resource" and value is None):
            value = await getattr(invocation, stage)()
        if stage == "read":
            self._calls.pop(session, None)
        effect = invocation.tool.spec.effect if invocation.tool else None
        return StageReply(value, invocation.stages, invocation.policy, invocation.needs_person, effect)

    async def evaluate(self, request: EvaluateStrategy) -> Json:
        activation, scrub = activation_from_json(request.activation), self._project.setup.scrubber.value
        evaluate = self._project.strategies.evaluate
        return decision_to_json(await asyncio.to_thread(evaluate, request.strategy, request.version, activation, scrub))

    async def _invocation(self, setup: CallSetup) -> ToolInvocation:
        call = CallTool.from_bytes(setup.call)
        if call.in_code:
            found = await self.workflows.find_durable_step(call.in_code)
            if found is None or isinstance(found, DurableModelRequest):
                raise NeedsHistory
            own = found if isinstance(found, DurableToolCall) else found.mistake
            invocation = durable_tools.invocation_for(call, own, self._project.config_for(""))
        else:
            invocation = ToolInvocation(call, self._project.config_for(call.tool))
        invocation.grant, invocation.data_urls, invocation.revealed = setup.grant, setup.data_urls, setup.revealed
        invocation.bad_reference, invocation.context.cancelled = setup.bad_reference, setup.cancelled
        return invocation

    async def _execute(self, invocation: ToolInvocation, start_by: float) -> object:
        """Execute the call, and return only once the function has really stopped. The worker enforces the timeout."""
        execution = invocation.begin(start_by)
        if not execution.stopped:
            stopped = asyncio.get_running_loop().create_future()
            execution.once_stopped(lambda: stopped.set_result(None))
            await stopped
        if isinstance(execution.error, StartDeadlinePassed | ExitCalled):
            raise execution.error
        return invocation.result()

    def _on_message(self, number: int, method: str, *arguments: object) -> None:
        work = getattr(self, method)(*arguments)
        if number:
            self._tasks.add(task := asyncio.create_task(self._reply(number, work)))
            task.add_done_callback(self._tasks.discard)

    async def _reply(self, number: int, work: Coroutine[Any, Any, object]) -> None:
        try:
            self._channel.send(number, await work, None)
        except Refused as refused:
            self._channel.send(number, None, refused.problem)
        except (NeedsHistory, StartDeadlinePassed, ExitCalled) as error:
            self._channel.send(number, None, error)
        except Exception:
            logger.exception("request_failed")
            self._channel.send(number, None, ChildInternalError())

    def _publish(self, subject: str, body: bytes) -> None:
        self._channel.send(0, "publish", (subject, body))

    def _report_exhausted(self) -> None:
        self._channel.send(0, "spent", None)


def intercept_exits() -> None:
    """Make `os._exit` and `os.abort` raise in a process that holds other calls' state or writes.

    Call this before the project is imported, since a file may bind them with `from os import _exit`.
    """
    really_exit, really_abort = os._exit, os.abort

    def leave(code: int) -> NoReturn:
        if os.getpid() not in _SHARED_PROCESSES:
            really_exit(code)
        raise ExitCalled(how_it_ended(code))

    def abort() -> NoReturn:
        if os.getpid() not in _SHARED_PROCESSES:
            really_abort()
        raise ExitCalled(how_it_ended(-signal.SIGABRT))

    os._exit, os.abort = leave, abort  # type: ignore[assignment]
