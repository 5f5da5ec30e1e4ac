"""The tools of a durable graph's `ToolNode`: each call is a step, which a worker makes with the user's tool."""

from contextvars import ContextVar
from copy import deepcopy
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableWithFallbacks, ensure_config
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command
from pydantic import BaseModel, ValidationError

from roundel.integrations import agent as steps
from roundel.integrations.agent import Effects, not_durable
from roundel.integrations.langgraph.functions import GraphFunction, RecordedFunction
from roundel.integrations.langgraph.values import messages_in
from roundel.workflows.errors import Rejected, StepFailed
from roundel_contracts.base import Failure, Json
from roundel_contracts.conversation import ToolSpec
from roundel_values.json_values import as_text

TO_APPROVE: ContextVar[set[str | None]] = ContextVar("to_approve")
"""The ids of the calls for which the human-in-the-loop middleware wants a person's approval."""


def with_durable_tools(node: object, effects: Effects, specs: list[ToolSpec]) -> Any:
    """A copy of a `ToolNode`, also of one within `with_fallbacks` or the like. None for any other node.

    It shares all with the user's but its tools, which are added to `specs`, and the methods that are bound to it.
    """
    if not isinstance(node, ToolNode):
        field = "runnable" if isinstance(node, RunnableWithFallbacks) else "bound"
        inner = isinstance(node, BaseModel) and with_durable_tools(getattr(node, field, None), effects, specs)
        return node.model_copy(update={field: inner}) if inner and isinstance(node, BaseModel) else None
    tools = {id(each): DurableTool.of(each, effects) for each in node.tools_by_name.values()}
    specs += [each.calls.spec for each in tools.values()]
    shared = (
        it for it in vars(node).values() if it is not node.tools_by_name and getattr(it, "__self__", None) is not node
    )
    return deepcopy(node, {id(it): it for it in shared} | tools)


class DurableTool(BaseTool):
    calls: Any

    @classmethod
    def of(cls, tool: BaseTool, effects: Effects) -> "DurableTool":
        return cls.model_construct(
            **{it: getattr(tool, it) for it in BaseTool.model_fields}, calls=_Calls(tool, effects)
        )

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        return self.calls.tool.get_input_schema(config)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return await self.calls.make(input, ensure_config(config))

    def _run(self, *args: Any, **options: Any) -> Any:
        raise not_durable(f"A sync call of {self.name}", "Use `awrap_tool_call`.")


class _Calls:
    def __init__(self, tool: BaseTool, effects: Effects) -> None:
        self.tool, self._effects, schema = tool, effects, tool.tool_call_schema
        self._model = schema if isinstance(schema, type) and issubclass(schema, BaseModel) else None
        parameters = (
            self._model.model_json_schema() if self._model else schema if isinstance(schema, dict) else schema.schema()
        )
        self.spec: ToolSpec = effects.spec_of(tool.name, tool.description, parameters)
        self._names = {*parameters.get("properties", ()), *(self._model.model_fields if self._model else ())}
        self._takes_any = not self._model or bool(parameters.get("additionalProperties"))

    async def make(self, call: dict[str, Any], config: RunnableConfig) -> Any:
        """Call the tool as a step. What the graph injects, such as its state, is left out of the step's arguments."""
        sent = {key: it for key, it in call["args"].items() if self._is_from_model(key, it)}
        injected = {key: it for key, it in call["args"].items() if key not in sent}

        async def run(arguments: dict[str, Json], config: RunnableConfig) -> object:
            try:
                result = await self.tool.ainvoke(call | {"args": arguments | injected}, _inherited(config))
            except ValidationError as error:
                raise StepFailed.of(Failure(code="invalid_arguments", message=str(error))) from None
            is_plain = isinstance(result, ToolMessage) and result == self._message(call, result.content)
            return result.content if is_plain and isinstance(result.content, str) else result

        known = list(messages_in([it.state if isinstance(it, ToolRuntime) else it for it in injected.values()]))
        recorded = RecordedFunction(
            GraphFunction(self.spec.name, self.spec.name, config, self._effects, is_a_tool=True), run, known
        )
        validate, asks = self._validate if self._model else None, call["id"] in TO_APPROVE.get()
        try:
            ending = await recorded.ending(self.spec, sent, validate=validate, asks=asks)
        except Rejected as rejected:
            return self._message(call, f"Error: {rejected}", status="error")
        if ending.error and ending.error.code in steps.RAISED:
            raise StepFailed.of(ending.error)
        if ending.error:
            return self._message(call, steps.with_note(f"Error: {ending.error.message}", ending), status="error")
        result = ending.output
        if not _is_for_the_graph(result):
            return self._message(call, steps.with_note(as_text(result), ending))
        told = [each for each in messages_in([result], 4) if isinstance(each, ToolMessage)] if ending.note else []
        own = [each for each in told if each.tool_call_id == call["id"]]
        if told and not own:  # It is the result of an earlier call, which a person has kept from being repeated.
            return self._message(call, steps.with_note(str(told[-1].text), ending))
        for message in own:
            message.content = steps.with_note(message.content, ending)
        return result

    def _is_from_model(self, key: str, value: object) -> bool:
        is_plain = isinstance(value, str | int | float | list | dict | None) and not any(messages_in(value))
        return key in self._names or (self._takes_any and is_plain)

    def _validate(self, arguments: dict[str, Json]) -> dict[str, Any]:
        assert self._model
        return dict(self._model.model_validate(arguments))

    def _message(self, call: dict[str, Any], content: Any, **more: Any) -> ToolMessage:
        return ToolMessage(content, name=self.tool.name, tool_call_id=call["id"], **more)


def _is_for_the_graph(result: object) -> bool:
    return isinstance(result[0] if isinstance(result, list) and result else result, ToolMessage | Command)


def _inherited(config: RunnableConfig) -> RunnableConfig:
    """The config, with the `configurable` of the graph that holds the answers to the tool's interrupts."""
    return config | RunnableConfig(configurable=get_config()["configurable"])
