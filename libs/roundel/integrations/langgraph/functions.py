"""The two ways in which a graph's function runs: in a worker, with its result recorded, or as the workflow's code."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from secrets import token_hex
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.runtime import get_runtime

from roundel.integrations import agent as steps
from roundel.integrations import deps
from roundel.integrations.agent import Effects, Unfinished, not_durable
from roundel.integrations.langgraph.execution import NodeExecution, Replies, take_reply
from roundel.integrations.langgraph.interrupts import InterruptRequest, answer_to, with_answers
from roundel.integrations.langgraph.models import ChatRequest, ModelListener, messages_of
from roundel.integrations.langgraph.values import MessageCodec
from roundel.integrations.values import Unrecordable
from roundel.workflows.errors import StepFailed
from roundel.workflows.steps import DurableModelRequest, DurableToolCall
from roundel_contracts.activations import FrameworkAnswer, FrameworkModel, PromptChange, StepEnding
from roundel_contracts.base import Failure, Json
from roundel_contracts.conversation import ToolSpec

_LOST = Failure(code="node_lost", message="The node or the tool that was to make this request is gone.")
_MAX_STARTS = 5
_STOPPED: dict[str, NodeExecution] = {}
"""The functions of this process that wait for their next step, by the ticket that the last one gave."""


@dataclass
class GraphFunction:
    """One run of a node or a tool."""

    name: str
    agent: str
    """The name of the function's model steps."""
    config: RunnableConfig
    effects: Effects
    is_a_tool: bool = False
    answers: list[Json] = field(default_factory=list)
    """The answers to the function's interrupts so far."""
    replies: Replies = field(default_factory=list)

    @property
    def config_in_a_worker(self) -> RunnableConfig:
        """The config without its callbacks, which belong to the workflow's code and its event loop."""
        return self.config | RunnableConfig(callbacks=None)


class _NeedsAGraph(BaseException):
    """Ends sync code that waits for a graph. It is run again once the result is known."""

    def __init__(self, result: Callable[[], Awaitable[object]]) -> None:
        self.result = result


_RESULTS: ContextVar[list[object] | None] = ContextVar("results", default=None)


def wait_for_graph(result: Callable[[], Awaitable[object]]) -> Any:
    """A graph's result for a sync `invoke`. Workflow code cannot block, so it is stopped and rerun with the result."""
    if (results := _RESULTS.get()) is None:
        raise not_durable("The sync `invoke` of a graph in a workflow's code", "Use `await graph.ainvoke`.")
    if not results:
        raise _NeedsAGraph(result)
    if isinstance(known := results.pop(0), Exception):
        raise known
    return known


class AsWorkflowCode(ModelListener):
    """Runs a function that does no IO as workflow code. To make a model request, the worker reruns it up to there."""

    def __init__(self, function: GraphFunction, run: Callable[[RunnableConfig], Awaitable[object]]) -> None:
        super().__init__(function.name)
        self._function, self._run = function, run
        self._own_tool = function.name if function.is_a_tool else None
        self._unused: Replies = []
        self._graphs: list[object] = []

    async def result(self, answer: Callable[[InterruptRequest], Awaitable[Json]] = answer_to) -> object:
        function = self._function
        while True:
            self._unused, token = list(function.replies), _RESULTS.set(list(self._graphs))
            try:
                with self.listening():
                    outcome = await self._attempt(function.config)
            except _NeedsAGraph as needed:
                outcome = needed
            finally:
                _RESULTS.reset(token)
            if isinstance(outcome, _NeedsAGraph):
                self._graphs += await asyncio.gather(outcome.result(), return_exceptions=True)
            elif isinstance(outcome, InterruptRequest):
                function.answers.append(await answer(outcome))
            else:
                return outcome

    def _attempt(self, config: RunnableConfig) -> Coroutine[Any, Any, object]:
        return with_answers(self.name, lambda: self._run(config), config, self._function.answers)

    def tool_started(self, name: str) -> None:
        if name != self._own_tool:
            super().tool_started(name)

    async def started(self, id: UUID, request: ChatRequest) -> None:
        function = self._function
        if take_reply(self._unused, request):
            return

        async def run(limit: int | None, publish: Callable[[str], None]) -> FrameworkAnswer:
            config = function.config_in_a_worker
            execution = NodeExecution(
                self.name, lambda: self._attempt(config), function.replies, of_a_tool=function.is_a_tool
            )
            try:
                if not (isinstance(stop := await execution.advance(), ChatRequest) and stop.key == request.key):
                    what = f"A request of {self.name} that differs each time, or runs beside another,"
                    raise StepFailed.of(not_durable(what, "Make it in a node of its own.").failure)
                return await execution.make_request(limit, publish)
            finally:
                execution.close()

        try:
            answer = await steps.ask(
                function.agent, request.model, request.prompt(function.effects), DurableModelRequest(run)
            )
        except StepFailed as failed:
            function.replies.append((request.key, failed.failure))
            raise
        if not answer["asked_cache"]:
            what = f"A model's `astream`, or a model with a `cache` of its own, in {self.name}"
            raise not_durable(what, "Use `ainvoke`, and leave `cache` out.")
        function.replies.append((request.key, answer))
        request.answer = answer


@dataclass
class RecordedFunction:
    """A function that a worker runs. It is a call up to its first model request, and a `step` after each."""

    function: GraphFunction
    run: Callable[[dict[str, Json], RunnableConfig], Awaitable[object]]
    known: list[BaseMessage]
    """The messages that the function is given, which its result refers to by number."""

    async def ending(self, spec: ToolSpec, arguments: Json, **options: Any) -> StepEnding:
        """Run the function to its end. The output is its own value. Raises `Rejected` if an interrupt is rejected."""
        self._instance, self._context = steps.workflow(), get_runtime().context
        tool = first = DurableToolCall(spec, lambda given, approved: self._begin(spec, given), **options)
        note, losses = None, 0
        while True:
            ending = await steps.call(tool, arguments)
            note, output = note or ending.note, ending.output
            if isinstance(output, Unfinished):
                arguments = output.data.get("arguments", arguments) if output.needs != "agent" else output.data
            while isinstance(output, Unfinished) and output.needs == "model":
                output = await self._request_and_go_on(output.data)
            if not isinstance(output, Unfinished):
                return ending.model_copy(update={"output": self._codec().load(output), "note": note})
            if output.needs == "agent":
                inline = AsWorkflowCode(self.function, partial(self.run, arguments))
                return ending.model_copy(update={"output": await inline.result(), "note": note})
            # After a loss, the write gate asks before a write is begun again. After an answer, a person has said so.
            if answered := output.needs == "answer":
                self.function.answers.append(await answer_to(InterruptRequest(**output.data["question"])))
            elif (losses := losses + 1) == _MAX_STARTS:
                raise StepFailed.of(_LOST)
            tool = replace(
                first, spec=first.spec.model_copy(update={"repeat_writes": answered}), allowed=True, asks=False
            )

    async def _request_and_go_on(self, told: dict[str, Json]) -> object:
        ticket, failure = told["ticket"], None

        async def request(limit: int | None, publish: Callable[[str], None]) -> FrameworkAnswer:
            if (execution := _taken(ticket)) is None:
                raise StepFailed.of(_LOST)
            try:
                return await execution.make_request(limit, publish)
            finally:
                _keep(execution, f"{ticket} answered")

        def texts() -> list[str]:
            """The real prompt's texts. The recorded prompt will not do, since it has been redacted already."""
            return execution.prompt_texts() if (execution := _STOPPED.get(ticket)) else []

        async def go_on() -> object:
            return await self._advance(it, {}) if (it := _taken(f"{ticket} answered")) else Unfinished("restart")

        model, change = FrameworkModel.model_validate(told["model"]), PromptChange.model_validate(told["prompt"])
        reply: Json
        try:
            reply = await steps.ask_with_change(self.function.agent, model, change, DurableModelRequest(request, texts))
        except StepFailed as failed:
            if failed.code == _LOST.code:
                return Unfinished("restart")
            if failed.code != "model_error":
                raise
            reply = failure = failed.failure
        self.function.replies.append((told["key"], reply))
        try:
            return await steps.record(steps.step_name(self.function.name), go_on)
        except StepFailed as failed:
            raise StepFailed.of(failure if failure and failed.code == "tool_error" else failed.failure) from None

    # In the worker

    async def _begin(self, spec: ToolSpec, arguments: dict[str, Json]) -> object:
        function, before = self.function, deps.copy_of(self._context)

        async def run() -> object:
            config = function.config_in_a_worker
            result = await with_answers(function.name, lambda: self.run(arguments, config), config, function.answers)
            if steps.with_changes(None, before, self._context):
                what = f"{function.name} ran, and changed the graph's context. That"
                raise not_durable(what, "Return an update of the state.")
            return (
                Unfinished("answer", {"question": result._asdict()}) if isinstance(result, InterruptRequest) else result
            )

        def watched() -> Awaitable[object]:
            return steps.watched(spec, arguments, run)

        execution = NodeExecution(function.name, watched, function.replies, of_a_tool=function.is_a_tool)
        return await self._advance(execution, {"arguments": arguments})

    async def _advance(self, execution: NodeExecution, told: dict[str, Json]) -> object:
        function = self.function
        try:
            stop = await execution.advance()
            if isinstance(stop, ChatRequest):
                change = steps.change_to(stop.prompt(function.effects), function.agent, self._instance)
                about = {"key": stop.key, "model": stop.model, "prompt": change.model_dump(exclude_none=True)}
                return Unfinished("model", told | about | {"ticket": _keep(execution, token_hex(8))})
            if isinstance(stop, Unfinished):
                return stop if stop.needs == "agent" else Unfinished(stop.needs, told | stop.data)
            return self._codec().dump(stop)
        except Unrecordable as kind:
            remedy = "Return plain data, messages, or dataclasses and models that a module defines."
            raise not_durable(f"The {kind} that {function.name} returned", remedy) from None
        except BaseException:
            execution.close()
            raise

    def _codec(self) -> MessageCodec:
        answers = (
            it for _, reply in self.function.replies if not isinstance(reply, Failure) for it in messages_of(reply)
        )
        return MessageCodec([*self.known, *answers])


def _keep(execution: NodeExecution, ticket: str) -> str:
    if not execution.closed:
        _STOPPED[ticket], execution.on_close = execution, lambda: _STOPPED.pop(ticket, None)
    return ticket


def _taken(ticket: str) -> NodeExecution | None:
    execution = _STOPPED.pop(ticket, None)
    return execution if execution and execution.loop is asyncio.get_running_loop() else None
