"""`durable(agent)` for the OpenAI Agents SDK: a copy of the agent whose model, tools and handoffs are steps."""

import asyncio
import inspect
import json
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from copy import copy
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, TypeVar

from agents import (
    Agent,
    AgentsException,
    FunctionTool,
    Handoff,
    MultiProvider,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunResult,
    Tool,
    handoff,
)
from agents.tool import invoke_function_tool
from agents.tool_context import ToolContext

from roundel.integrations import agent as steps
from roundel.integrations import deps
from roundel.integrations.agent import DurableAgent, Effects, Unfinished, not_durable
from roundel.integrations.openai_agents_model import DurableOpenAIModel
from roundel.integrations.openai_agents_tracing import guard_runs
from roundel.integrations.sub_agents import reached_from
from roundel.workflows.bugs import AGENT_ERRORS
from roundel.workflows.errors import StepFailed
from roundel.workflows.steps import DurableToolCall
from roundel_contracts.base import Json
from roundel_contracts.conversation import Effect, ToolSpec
from roundel_values.digits import encode

__all__ = ["DurableOpenAIAgent", "durable"]

AGENT_ERRORS.add(AgentsException)

Context = TypeVar("Context")


def durable(agent: Agent[Context], *, effects: Mapping[str, Effect] | None = None) -> "DurableOpenAIAgent[Context]":
    """Wrap an agent for use in a `@workflow`. `effects` go by a tool's name or a glob. An unlisted tool is a write."""
    guard_runs()
    return _DurableCopies(Effects(effects)).copy_of(agent)


@dataclass
class _DurableCopies:
    """The durable copies of an agent, and of all that it hands off to or uses as tools."""

    effects: Effects
    copies: dict[int, tuple[Agent[Any], "DurableOpenAIAgent[Any]"]] = field(default_factory=dict)

    def copy_of(self, agent: Agent[Any]) -> "DurableOpenAIAgent[Any]":
        if isinstance(agent, DurableOpenAIAgent):
            return agent
        if type(agent).get_all_tools is not Agent.get_all_tools or not _fields_of(agent) <= _fields_of(Agent):
            raise not_durable(f"The {type(agent).__name__} {agent.name}", "Use a plain Agent.")
        if id(agent) not in self.copies:
            model = DurableOpenAIModel(agent.model, agent.name, self.effects)
            made = DurableOpenAIAgent[Any](**_values_of(agent, model=model, handoffs=[]), family=self)
            made.model_settings = agent.model_settings
            self.copies[id(agent)] = agent, made
            made.handoffs = [self._handoff(each) for each in agent.handoffs]
        return self.copies[id(agent)][1]

    def _handoff(self, target: Agent[Any] | Handoff[Any, Any]) -> Handoff[Any, Any]:
        given = handoff(target) if isinstance(target, Agent) else target
        for agent in reached_from(given.on_invoke_handoff, (Agent,)):
            if isinstance(agent, Agent):
                self.copy_of(agent)

        async def hand_over(context: RunContextWrapper[Any], input: str) -> Agent[Any]:
            async def name() -> Json:
                return given.agent_name

            await steps.record(steps.step_name(given.tool_name), name)
            return self.copy_of(await given.on_invoke_handoff(context, input))

        return Handoff(**_values_of(given, on_invoke_handoff=hand_over))


@dataclass
class DurableOpenAIAgent(Agent[Context], DurableAgent):
    """A durable copy of an agent. Call its `run`, or give it to `Runner` like any agent."""

    family: _DurableCopies = field(kw_only=True, repr=False, compare=False)

    @property
    def effects(self) -> Effects:  # type: ignore[override]
        return self.family.effects

    async def run(self, input: Any, *, run_config: RunConfig | None = None, **options: Any) -> RunResult:
        """Run the agent as `Runner.run` does, and refuse the options that could not be recorded."""
        if options.get("session") is not None:
            raise not_durable("A `session`", "Keep the conversation in the workflow, with `to_input_list()`.")
        _refuse_other_models(config := run_config or RunConfig())
        return await Runner.run(self, input, run_config=config, **options)

    def known_tools(self) -> Iterator[ToolSpec | None]:
        agents = [self, *(each for _, each in self.family.copies.values())]
        for agent in agents:
            yield from (None for _ in agent.mcp_servers)
            for tool in (each for each in agent.tools if isinstance(each, FunctionTool)):
                yield self.effects.spec_of(tool.name, tool.description, tool.params_json_schema)
                inner = _options_of_agent_tool(tool).get("self")
                agents += [self.family.copy_of(inner)] if inner and id(inner) not in self.family.copies else []

    async def get_all_tools(self, run_context: RunContextWrapper[Context]) -> list[Tool]:
        steps.workflow()
        guard_runs()
        if not isinstance(self.model, DurableOpenAIModel):
            raise not_durable(f"The model that was put into {self.name}", "Set it before calling `durable`.")
        return [self._durable_tool(each) for each in await super().get_all_tools(run_context)]

    async def get_mcp_tools(self, run_context: RunContextWrapper[Context]) -> list[Tool]:
        """List the MCP servers' tools, once per workflow, as a step. Only the worker connects to the servers."""
        if not self.mcp_servers:
            return []

        @asynccontextmanager
        async def listed() -> AsyncIterator[dict[str, FunctionTool]]:
            async with _connected(self):
                tools = await Agent.get_mcp_tools(self, run_context)
                yield {each.name: each for each in tools if isinstance(each, FunctionTool)}

        async def read() -> Json:
            async with listed() as tools:
                return [
                    [it.name, it.description, it.params_json_schema, bool(it.needs_approval)] for it in tools.values()
                ]

        async def invoke(context: ToolContext[Any], input: str) -> Any:
            async with listed() as tools:
                return await invoke_function_tool(
                    function_tool=tools[context.tool_name], context=context, arguments=input
                )

        listings = steps.workflow().kept
        if self.name not in listings:
            listings[self.name] = await steps.record("list_mcp_tools", read)
        return [
            FunctionTool(name, description, schema, invoke, strict_json_schema=False, needs_approval=asks)
            for name, description, schema, asks in listings[self.name]
        ]

    def _durable_tool(self, tool: Tool) -> FunctionTool:
        if not isinstance(tool, FunctionTool):
            raise not_durable(f"The tool {tool.name}", "Only function tools and the tools of `mcp_servers` can.")
        if tool.qualified_name != tool.name:
            raise not_durable(f"The namespace of the tool {tool.qualified_name}", "Give the tool a name of its own.")

        async def invoke(context: ToolContext[Any], input: str) -> Any:
            return await self._call(tool, context, input)

        return FunctionTool(**_values_of(tool, on_invoke_tool=invoke, needs_approval=False, timeout_seconds=None))

    async def _call(self, tool: FunctionTool, context: ToolContext[Any], input: str) -> Any:
        """Call a tool as a step. If it runs an agent, the step only authorizes it, and its body is workflow code."""
        spec = self.effects.spec_of(tool.name, tool.description, _with_defaults_optional(tool.params_json_schema))
        _refuse_other_models(context.run_config)
        if inline := self._as_tool(tool):
            spec = spec.model_copy(update={"effect": "read"})  # The other agent's own calls are judged one by one.
        try:
            sent = json.loads(input or "{}")
        except ValueError:
            sent = input

        async def run(arguments: dict[str, Json], approved: bool) -> object:
            if inline:
                return Unfinished("agent", arguments)
            return await steps.watched(spec, arguments, lambda: run_function(arguments))

        async def run_function(arguments: dict[str, Json]) -> object:
            own = copy(context)
            own.context = deps.copy_of(before)
            result = await invoke_function_tool(function_tool=tool, context=own, arguments=encode(arguments).decode())
            return steps.with_changes(result, before, own.context)

        before = deps.copy_of(context.context)
        asks: Any = tool.needs_approval
        if callable(asks):
            asks = asks(context, sent, context.tool_call_id) if isinstance(sent, dict) else True
            asks = await asks if inspect.isawaitable(asks) else asks
        ending = await steps.call(DurableToolCall(spec, run, asks=bool(asks)), sent, context.context)
        if ending.error and ending.error.code in steps.RAISED:
            raise StepFailed.of(ending.error)
        if ending.error:
            return steps.with_note(f"Error: {ending.error.message}", ending)
        if isinstance(result := ending.output, Unfinished):
            as_code = partial((inline or tool).on_invoke_tool, context, encode(result.data).decode())
            result = await steps.watched(spec, sent, as_code)
        return steps.with_note(result, ending)

    def _as_tool(self, tool: FunctionTool) -> FunctionTool | None:
        """A copy of a tool that `as_tool` made, with a durable agent. None for any other tool."""
        if options := _options_of_agent_tool(tool):
            for name in ("session", "run_config"):
                if options.get(name):
                    raise not_durable(f"The `{name}` of the tool {tool.name}", "Leave it out of `as_tool`.")
            known = {name: it for name, it in options.items() if name in inspect.signature(Agent.as_tool).parameters}
            known.update(tool_name=tool.name, tool_description="", failure_error_function=None)
            return self.family.copy_of(known.pop("self")).as_tool(**known)
        return None


_SERVER_LOCKS: dict[int, asyncio.Lock] = {}


@asynccontextmanager
async def _connected(agent: Agent[Any]) -> AsyncIterator[None]:
    """Connect to the agent's MCP servers, one call at a time: a connection must end in the task that began it."""
    async with AsyncExitStack() as stack:
        for server in sorted(agent.mcp_servers, key=id):
            await stack.enter_async_context(_SERVER_LOCKS.setdefault(id(server), asyncio.Lock()))
            await server.connect()  # type: ignore[no-untyped-call]
            stack.push_async_callback(server.cleanup)
        yield


def _refuse_other_models(config: RunConfig | None) -> None:
    if config and (config.model is not None or type(config.model_provider) is not MultiProvider):
        raise not_durable("A `model` or a `model_provider` in a `RunConfig`", "Give the agent its model object.")


def _fields_of(value: Any) -> set[str]:
    return {each.name for each in fields(value) if each.init and not each.name.startswith("_")}


def _values_of(value: Any, **changes: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in _fields_of(value)} | changes


def _code_of(tool: FunctionTool) -> list[Any]:
    invoker = tool.on_invoke_tool
    held = (each for each in getattr(invoker, "__dict__", {}).values() if inspect.isfunction(each))
    return [invoker] if inspect.isroutine(invoker) else [invoker, *held]


def _options_of_agent_tool(tool: FunctionTool) -> dict[str, Any]:
    """The arguments that `as_tool` was given, by name. Empty for any other tool."""
    functions = (each for each in _code_of(tool) if getattr(each, "__qualname__", "").startswith("Agent.as_tool."))
    return next((dict(inspect.getclosurevars(each).nonlocals) for each in functions), {})


def _with_defaults_optional(schema: dict[str, Json]) -> dict[str, Json]:
    """The schema without requiring parameters that have defaults, which some providers' models leave out."""
    optional = [
        name
        for name, each in schema.get("properties", {}).items()
        if isinstance(each, dict) and ("default" in each or {"type": "null"} in each.get("anyOf", ()))
    ]
    return schema | {"required": [name for name in schema.get("required", ()) if name not in optional]}
