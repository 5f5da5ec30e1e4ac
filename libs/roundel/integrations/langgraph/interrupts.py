"""`interrupt()` as a review. The node or the tool is then run again from its start, as LangGraph itself does."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.func import entrypoint
from langgraph.runtime import get_runtime
from langgraph.types import Command, interrupt

from roundel.integrations.agent import not_durable, workflow
from roundel.workflows.context import to_json
from roundel_contracts.base import Json
from roundel_values.json_values import as_text

_ANY_ANSWER = {"description": "What `interrupt()` is to return."}


class InterruptRequest(NamedTuple):
    value: Json
    schema: dict[str, Json] | None = None


async def answer_to(question: InterruptRequest) -> Json:
    """True if a person approves, or the value that they give. Raises `Rejected`."""
    terms = question.schema or _ANY_ANSWER
    return await workflow().step("review", "review", as_text(question.value), value=True, output_schema=terms)


async def with_answers(
    name: str, function: Callable[[], Awaitable[object]], config: RunnableConfig, answers: list[Json]
) -> object | InterruptRequest:
    """The function's result, or its first question that has no answer yet.

    Each function gets its answers from a graph of its own, so that no answer can reach another that runs beside it.
    """
    token = var_child_runnable_config.set(config)
    try:
        return await (_resumed(name, function, config, answers) if answers else _to_a_question(name, function))
    finally:
        var_child_runnable_config.reset(token)


async def _to_a_question(name: str, function: Callable[[], Awaitable[object]]) -> object | InterruptRequest:
    try:
        return await function()
    except GraphInterrupt as raised:
        asked = raised.args[0][0]
    try:
        interrupt(None)
    except GraphInterrupt as own:
        if own.args[0][0].id == asked.id:
            return InterruptRequest(to_json(asked.value), to_json(asked.response_schema))
    raise not_durable(
        f"The interrupt of a graph that {name} runs", "Add that graph as a node, or wrap it in `durable`."
    )


async def _resumed(
    name: str, function: Callable[[], Awaitable[object]], config: RunnableConfig, answers: list[Json]
) -> object | InterruptRequest:
    runtime, unused, outcome = get_runtime(), list(answers), list[object]()

    @entrypoint(checkpointer=InMemorySaver(), store=runtime.store)
    async def graph(input: Any) -> None:
        while unused:  # This only takes the answers in, one in each pass.
            interrupt(None)
        outcome.append(await _to_a_question(name, function))

    given = {key: it for key, it in config.get("configurable", {}).items() if not key.startswith(("_", "checkpoint"))}
    own = RunnableConfig(configurable={"thread_id": name} | given, metadata=config.get("metadata", {}))
    var_child_runnable_config.set(None)
    stopped = await graph.ainvoke({}, own, context=runtime.context, durability="exit")
    while unused:
        resume: Command[Any] = Command(resume={stopped["__interrupt__"][0].id: unused.pop(0)})
        stopped = await graph.ainvoke(resume, own, context=runtime.context, durability="exit")
    return outcome[0]
