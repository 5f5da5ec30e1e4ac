"""The copy of a graph. LangGraph schedules it as the workflow's code, and each node is wrapped by what it is."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphBubbleUp, GraphRecursionError
from langgraph.graph import START
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import get_runtime
from langsmith import tracing_context

from roundel.integrations import agent as steps
from roundel.integrations import deps
from roundel.integrations.agent import DurableAgent, Effects, not_durable
from roundel.integrations.langgraph.functions import AsWorkflowCode, GraphFunction, RecordedFunction, wait_for_graph
from roundel.integrations.langgraph.interrupts import InterruptRequest, answer_to
from roundel.integrations.langgraph.models import ChatRequest, ModelListener
from roundel.integrations.langgraph.tools import TO_APPROVE, with_durable_tools
from roundel.integrations.langgraph.values import digest_of, messages_in
from roundel.workflows.bugs import AGENT_ERRORS
from roundel.workflows.errors import StepFailed
from roundel.workflows.loop import IN_A_GRAPH
from roundel_contracts.base import Failure, Json
from roundel_contracts.conversation import Effect, ToolSpec

AGENT_ERRORS.add(GraphRecursionError)

Graph = CompiledStateGraph[Any, Any, Any, Any]

_RETRYABLE = "retry_requested"
_WITHOUT_IO = (
    "langchain.agents.factory",
    "langchain.agents.middleware.human_in_the_loop",
    "langchain.agents.middleware.model_call_limit",
    "langchain.agents.middleware.tool_call_limit",
    "langgraph.prebuilt.chat_agent_executor",
)
"""The modules whose nodes run as the workflow's code."""


def durable(graph: Graph, *, effects: Mapping[str, Effect] | None = None) -> "DurableGraph":
    """Wrap a compiled graph for use in a `@workflow`.

    `effects` are by a tool's name or a glob, or by a node's name. A tool or a node that is not listed is a write.
    """
    return DurableGraph(graph, Effects(effects))


class DurableGraph(Runnable[Any, Any], DurableAgent):
    """A durable graph. Its `ainvoke` and `astream` take the same options as the original's."""

    def __init__(self, graph: Graph, effects: Effects) -> None:
        if not isinstance(graph, CompiledStateGraph):
            raise not_durable(f"A {type(graph).__name__}", "Give `durable` a compiled StateGraph.")
        if isinstance(graph.checkpointer, BaseCheckpointSaver) and not isinstance(graph.checkpointer, InMemorySaver):
            remedy = "The run's log is the checkpoint. Leave it out, and keep a conversation in one workflow."
            raise not_durable(f"The checkpointer {type(graph.checkpointer).__name__}", remedy)
        if graph.cache is not None:
            raise not_durable(f"The cache of {graph.name}", "A rebuild could find other results in it. Leave it out.")
        self.name, self.effects = graph.name, effects
        self._nodes = {name: _Node(graph, name, effects) for name in graph.nodes if name != START}
        nodes = {
            name: graph.nodes[name].copy({"bound": each, "retry_policy": each.retry_policy})
            for name, each in self._nodes.items()
        }
        self._graph = graph.copy(
            {"nodes": graph.nodes | nodes, "interrupt_before_nodes": (), "interrupt_after_nodes": ()}
        )

    def known_tools(self) -> Iterator[ToolSpec | None]:
        for node in self._nodes.values():
            yield from node.known_tools()

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        steps.workflow()
        return wait_for_graph(lambda: self.ainvoke(input, config, **options))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        graph, approvals = self._for_this_run(options), set[str | None]()
        with _in_a_graph(approvals):
            return await graph.ainvoke(input, config, **options)

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        stream, approvals, end = (
            self._for_this_run(options).astream(input, config, **options),
            set[str | None](),
            object(),
        )
        while True:
            with _in_a_graph(approvals):
                chunk = await anext(stream, end)
            if chunk is end:
                return
            yield chunk

    async def aget_state(self, config: RunnableConfig, **options: Any) -> Any:
        return await self._for_this_run({}).aget_state(config, **options)

    def _for_this_run(self, options: dict[str, Any]) -> Graph:
        """The graph with a checkpointer of this workflow's own, since a replay runs the graph again from the start."""
        kept = steps.workflow().kept
        for name in (name for name in ("interrupt_before", "interrupt_after") if options.get(name)):
            raise not_durable(f"`{name}` as an option of a run", "Give it to `compile`.")
        if not isinstance(saver := self._graph.checkpointer, InMemorySaver):
            return self._graph
        options["durability"] = "exit"
        return self._graph.copy({"checkpointer": kept.setdefault(id(saver), InMemorySaver(serde=_Copies()))})


class _Copies:
    """A serializer for checkpoints that never leave the process."""

    def dumps_typed(self, obj: Any) -> tuple[str, Any]:
        return "copy", deepcopy(obj)

    def loads_typed(self, data: tuple[str, Any]) -> Any:
        return deepcopy(data[1])


class _Edges(ModelListener):
    async def started(self, id: UUID, request: ChatRequest) -> None:
        raise not_durable("A model request in an edge", "Make it in a node, and route by its result.")

    def block(self, telling: Any) -> None:
        telling.send(None)


@contextmanager
def _in_a_graph(approvals: set[str | None]) -> Iterator[None]:
    """Mark the block as running in a graph. Tracing is off, since each replay would export the trace again."""
    was_in, others = IN_A_GRAPH.set(True), TO_APPROVE.set(approvals)
    try:
        with tracing_context(enabled=False), _Edges("an edge").listening():
            yield
    finally:
        IN_A_GRAPH.reset(was_in)
        TO_APPROVE.reset(others)


class _Node(Runnable[Any, Any]):
    def __init__(self, graph: Graph, name: str, effects: Effects) -> None:
        bound = graph.nodes[name].bound
        if graph.nodes[name].timeout:
            raise not_durable(f"The `timeout` of the node {name}", "A node has ROUNDEL_TOOL_SECONDS.")
        self.name, self._name, self._effects = name, name, effects
        self._asks = [
            when for when in ("before", "after") if _is_listed(name, getattr(graph, f"interrupt_{when}_nodes"))
        ]
        self._is_code = getattr(vars(bound).get("func"), "__module__", None) in _WITHOUT_IO
        self._agent = graph.get_name() if self._is_code and graph.name != "LangGraph" else name
        self._bound: Runnable[Any, Any] = bound
        self._tools: list[ToolSpec] = []
        if of_tools := with_durable_tools(bound, effects, self._tools):
            self._bound, self._is_code = of_tools, True
        elif isinstance(bound, CompiledStateGraph):
            self._bound = DurableGraph(bound, effects)
        self._retries = graph.nodes[name].retry_policy or ()
        is_a_step = not (self._is_code or isinstance(self._bound, DurableGraph))
        self.retry_policy = [
            each._replace(jitter=False, retry_on=_is_retryable if is_a_step else each.retry_on)
            for each in self._retries
        ]
        self._spec = ToolSpec(
            name=steps.step_name(name),
            description=f"The node {name} of the graph {graph.name}.",
            parameters={"type": "object"},
            effect=effects.listed.get(name, "write"),
        )

    def known_tools(self) -> Iterator[ToolSpec | None]:
        if isinstance(self._bound, DurableGraph):
            yield from self._bound.known_tools()
        else:
            yield from self._tools if self._is_code else [self._spec]

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        raise not_durable(f"A sync `invoke` of the node {self._name}", "Run its graph with `await graph.ainvoke`.")

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        if "before" in self._asks:
            await steps.workflow().step("review", "review", f"Run {self._name}?")
        result = await self._run(input, GraphFunction(self._name, self._agent, ensure_config(config), self._effects))
        if "after" in self._asks:
            await steps.workflow().step("review", "review", f"Go on after {self._name}?")
        return result

    async def _run(self, state: Any, function: GraphFunction) -> Any:
        if isinstance(self._bound, DurableGraph):
            return await self._bound.ainvoke(state, function.config)
        if self._is_code:
            code = AsWorkflowCode(function, lambda config: self._bound.ainvoke(state, config))
            return await code.result(lambda question: _answer_to_middleware(question, state))

        async def run(arguments: dict[str, Json], config: RunnableConfig) -> object:
            try:
                return await self._bound.ainvoke(deps.copy_of(state, also=(BaseMessage,)), config)
            except Exception as error:  # Only here is it known what a retry policy says of it.
                if isinstance(error, GraphBubbleUp) or not any(_covers(it.retry_on, error) for it in self._retries):
                    raise
                raise StepFailed.of(Failure(code=_RETRYABLE, message=f"{type(error).__name__}: {error}")) from None

        known, about = list(messages_in(state)), function.config["metadata"]
        graphs = "/".join(each.partition(":")[0] for each in about["langgraph_checkpoint_ns"].split("|"))
        place = [graphs, about["langgraph_step"], *(it for it in about["langgraph_path"] if type(it) is int)]
        execution = get_runtime().execution_info
        arguments = {"place": place, "attempt": execution and execution.node_attempt, "state": digest_of(state, known)}
        ending = await RecordedFunction(function, run, known).ending(self._spec, arguments, allowed=True)
        if ending.error:
            raise StepFailed.of(ending.error)
        return ending.output


def _covers(retry_on: Any, error: Exception) -> bool:
    if isinstance(retry_on, type | Sequence):
        return isinstance(error, retry_on if isinstance(retry_on, type) else tuple(retry_on))
    return bool(retry_on(error))


def _is_retryable(error: Exception) -> bool:
    return isinstance(error, StepFailed) and error.code == _RETRYABLE


def _is_listed(name: str, names: Any) -> bool:
    return bool(names == "*" or name in names)


async def _answer_to_middleware(question: InterruptRequest, state: Any) -> Json:
    """Answer an interrupt. The human-in-the-loop middleware's approvals are deferred to each call's own review."""
    match question.value:
        case {"action_requests": [*actions], "review_configs": [*terms]}:
            turn = next(each for each in reversed(list(messages_in(state))) if isinstance(each, AIMessage))
            asked = [(each["name"], each["args"]) for each in actions]
            TO_APPROVE.get().update(it["id"] for it in turn.tool_calls if (it["name"], it["args"]) in asked)
            for each in (each for each in terms if "approve" not in each["allowed_decisions"]):
                raise not_durable(
                    f"The review of {each['action_name']} without `approve`", "Use `interrupt()` in the tool."
                )
            return {"decisions": [{"type": "approve"} for _ in actions]}
        case {"type": "tool_approval", "tool_call_id": id}:
            TO_APPROVE.get().add(id)
            return {"type": "approve"}
    return await answer_to(question)
