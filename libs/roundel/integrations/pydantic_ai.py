"""`durable(agent)` for Pydantic AI. It adds one capability to each run, which wraps the model and the tools."""

import inspect
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from pydantic import TypeAdapter
from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, models
from pydantic_ai.agent import AbstractAgent, WrapperAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import AgentRunError, ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.messages import InstructionPart, ToolReturn
from pydantic_ai.models import Model
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool, WrapperToolset
from pydantic_core import to_jsonable_python

from roundel.integrations import agent as steps
from roundel.integrations import deps
from roundel.integrations.agent import DurableAgent, Effects, Unfinished, not_durable
from roundel.integrations.pydantic_ai_model import DurablePydanticModel
from roundel.integrations.sub_agents import reached_from
from roundel.workflows.bugs import AGENT_ERRORS
from roundel.workflows.errors import StepFailed, WorkflowError
from roundel.workflows.loop import InlineExecutor
from roundel.workflows.steps import DurableToolCall
from roundel_contracts.base import Failure, Json
from roundel_contracts.conversation import Effect, ToolSpec
from roundel_contracts.tool_calls import APPROVAL_REQUIRED
from roundel_values.digits import encode

__all__ = ["DurablePydanticAgent", "durable"]

AGENT_ERRORS.add(AgentRunError)

Deps = TypeVar("Deps")
Output = TypeVar("Output")

_RETURN = TypeAdapter(ToolReturn[Any])
_DEFINITIONS = TypeAdapter(list[ToolDefinition])
_RETRY, _FAILED = "retry_requested", "tool_failed"


class _OnlyAsSteps:
    """A value for `ALLOW_MODEL_REQUESTS`, which every provider checks, that refuses unrecorded requests."""

    def __bool__(self) -> bool:
        steps.refuse_unrecorded("A request of an agent that is not durable")
        return True


_ONLY_AS_STEPS: Any = _OnlyAsSteps()


def durable(
    agent: AbstractAgent[Deps, Output], *, effects: Mapping[str, Effect] | None = None
) -> "DurablePydanticAgent[Deps, Output]":
    """Wrap an agent for use in a `@workflow`. `effects` go by a tool's name or a glob. An unlisted tool is a write."""
    return DurablePydanticAgent(agent, effects)


class DurablePydanticAgent(WrapperAgent[Deps, Output], DurableAgent):
    """A durable agent, with the methods of the agent that it wraps. They all run through `iter`."""

    def __init__(self, wrapped: AbstractAgent[Deps, Output], effects: Mapping[str, Effect] | None) -> None:
        super().__init__(wrapped)
        self.effects = Effects(effects)

    def known_tools(self) -> Iterator[ToolSpec | None]:
        agents: list[object] = [self.wrapped]
        for agent in (each for each in agents if isinstance(each, AbstractAgent)):
            for toolset in agent.toolsets:
                yield from () if isinstance(toolset, FunctionToolset) else (None,)
                for name, tool in toolset.tools.items() if isinstance(toolset, FunctionToolset) else ():
                    yield self.effects.spec_of(name, tool.description, tool.function_schema.json_schema)
                    reached = reached_from(tool.function, (AbstractAgent,))
                    agents += [each for each in reached if not any(each is known for known in agents)]

    @asynccontextmanager
    async def iter(self, *args: Any, capabilities: Any = None, **options: Any) -> AsyncIterator[Any]:
        steps.workflow()
        models.ALLOW_MODEL_REQUESTS = (
            _ONLY_AS_STEPS if models.ALLOW_MODEL_REQUESTS is True else models.ALLOW_MODEL_REQUESTS
        )
        if options.get("workspace") is not None:
            raise not_durable("A workspace", "Reach its files from a tool.")
        with self.using_thread_executor(InlineExecutor()):
            capabilities = [*(capabilities or ()), _Durability(self.effects)]
            async with self.wrapped.iter(*args, capabilities=capabilities, **options) as run:
                yield run

    def realtime(self, *args: Any, **options: Any) -> Any:
        raise not_durable("A realtime session", "Use `run`.")

    async def compact_history(self, *args: Any, **options: Any) -> Any:
        raise not_durable("`compact_history`", "Shorten the messages in the workflow's code.")


@dataclass
class _Durability(AbstractCapability[Any]):
    """The capability that makes steps. It is innermost, so that the user's own capabilities run as workflow code."""

    effects: Effects
    agent_name: str = "agent"
    sent: dict[str | None, tuple[Json, Json]] = field(default_factory=dict)
    """Each call's arguments as the model sent them and as they were validated, by the call's id."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return type(self)(self.effects, (ctx.agent and ctx.agent.name) or "agent")

    def get_wrapper_model(self, model: Model) -> Model:
        return DurablePydanticModel(model, self.agent_name, self.effects)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _DurableTools(toolset.visit_and_replace(_recorded), self)

    async def wrap_tool_validate(self, ctx: RunContext[Any], *, call: Any, **rest: Any) -> Any:
        validated = await rest["handler"](rest["args"])
        self.sent[call.tool_call_id] = replace(call, args=rest["args"]).args_as_dict(), _as_json(validated)
        return validated

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        """Approve deferred calls, which only lets each reach its step. A person is asked there."""
        for call in requests.calls:
            raise _external(call.tool_name)
        return requests.build_results(approve_all=True)

    async def before_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any) -> Any:
        if output_context.has_function:
            raise not_durable(f"The output function {output_context.function_name}", "Make it a tool.")
        return output


@dataclass
class _DurableTools(WrapperToolset[Any]):
    durability: _Durability

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        definition, agents = tool.tool_def, self._sub_agents(tool, ctx)
        spec = self.durability.effects.spec_of(name, definition.description, definition.parameters_json_schema)
        if agents and (spec.effect != "read" or any(isinstance(each, type) for each in agents)):
            remedy = 'Build that agent outside the tool, leave all writes to its tools, and list the tool as "read".'
            raise not_durable(f"The tool {name}, which runs an agent,", remedy)
        sent, validated = self.durability.sent.pop(ctx.tool_call_id, (None, None))
        if validated != _as_json(tool_args):  # A hook has changed them.
            sent = _as_json(_flat(tool_args, definition))

        def validate(arguments: dict[str, Json]) -> dict[str, Any]:
            return dict(tool.args_validator.validate_json(encode(arguments), context=ctx.validation_context))

        async def run(arguments: dict[str, Json], approved: bool) -> object:
            if agents:
                return Unfinished("agent", arguments)
            return await steps.watched(spec, arguments, lambda: run_function(arguments, approved))

        async def run_function(arguments: dict[str, Json], approved: bool) -> object:
            inner = replace(ctx, deps=deps.copy_of(before), tool_call_approved=approved, pending_messages=None)
            try:
                given = validate(arguments)
                checking = tool.args_validator_func(inner, **given) if approved and tool.args_validator_func else None
                if inspect.isawaitable(checking):  # A person may have edited them.
                    await checking
                result = _result_as_json(await self.wrapped.call_tool(name, given, inner, tool))
                return steps.with_changes(result, before, inner.deps)
            except CallDeferred:
                raise StepFailed.of(_external(name).failure) from None
            except ApprovalRequired:
                raise StepFailed.of(Failure(code=APPROVAL_REQUIRED, message="The tool wants an approval.")) from None
            except (ModelRetry, ToolFailed) as error:
                code = _RETRY if isinstance(error, ModelRetry) else _FAILED
                raise StepFailed.of(Failure(code=code, message=error.message)) from None

        before = deps.copy_of(ctx.deps)
        is_typed = not isinstance(tool.toolset, _McpTools) and not _is_mcp(tool.toolset)
        as_seen = (
            _ValidatedArguments(tool.args_validator, id(ctx.validation_context), ctx.validation_context, definition)
            if is_typed
            else None
        )
        ending = await steps.call(DurableToolCall(spec, run, as_seen, asks=ctx.tool_call_approved), sent, ctx.deps)
        if error := ending.error:
            if error.code == APPROVAL_REQUIRED:
                raise ApprovalRequired
            if error.code in steps.RAISED:
                raise StepFailed.of(error)
            raise (ModelRetry if error.code == _RETRY else ToolFailed)(steps.with_note(error.message, ending))
        if not isinstance(ending.output, Unfinished):
            returned = _result_from_json(ending.output)
            return replace(returned, return_value=steps.with_note(returned.return_value, ending))
        with ExitStack() as stack:
            for each in (it for it in agents if isinstance(it, AbstractAgent) and not _is_durable(it)):
                own = each.effective_root_capability.capabilities
                stack.enter_context(each.override(capabilities=[*own, _Durability(self.durability.effects)]))
            return steps.with_note(await self.wrapped.call_tool(name, validate(ending.output.data), ctx, tool), ending)

    def _sub_agents(self, tool: ToolsetTool[Any], ctx: RunContext[Any]) -> list[object]:
        """The agents that a tool's code can reach. If there are any, the tool's body runs as workflow code."""
        leaves: list[AbstractToolset[Any]] = []
        self.wrapped.apply(leaves.append)
        tools = (each for leaf in leaves if isinstance(leaf, FunctionToolset) for each in leaf.tools.values())
        functions = [it.function for it in tools if it.function_schema.validator is tool.args_validator]
        return reached_from(functions[:1], (AbstractAgent,), ctx.deps)


@dataclass(frozen=True)
class _ValidatedArguments:
    """Converts arguments to what rules and reviewers see. It is equal for all calls of a tool, as a cache's key."""

    validator: Any
    context_id: int
    context: Any = field(compare=False)
    definition: ToolDefinition = field(compare=False)

    def __call__(self, arguments: dict[str, Json]) -> dict[str, Any]:
        return _flat(dict(self.validator.validate_json(encode(arguments), context=self.context)), self.definition)


@dataclass
class _McpTools(WrapperToolset[Any]):
    """An MCP server's toolset, listed once per run as a step. Only the worker connects to the server."""

    listing: Json = None

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return self

    async def for_run_step(self, ctx: RunContext[Any]) -> Self:
        return self

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: Any) -> None:
        pass

    async def get_instructions(self, ctx: RunContext[Any]) -> str | None:
        told: str | None = (await self._listed(ctx))["instructions"]
        return told

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        definitions = _DEFINITIONS.validate_python((await self._listed(ctx))["tools"])
        return {each.name: await self.wrapped.get_tool_for_tool_def(each, ctx) for each in definitions}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        async with self.wrapped:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)

    async def _listed(self, ctx: RunContext[Any]) -> Json:
        async def read() -> Json:
            async with self.wrapped:
                tools, told = await self.wrapped.get_tools(ctx), await self.wrapped.get_instructions(ctx)
            definitions = _DEFINITIONS.dump_python([each.tool_def for each in tools.values()], mode="json")
            return {"tools": definitions, "instructions": told.content if isinstance(told, InstructionPart) else None}

        self.listing = self.listing or await steps.record("list_mcp_tools", read)
        return self.listing


def _recorded(toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
    if getattr(toolset, "sampling_model", None):
        raise not_durable("MCP sampling", "Take the `sampling_model` off the toolset.")
    return _McpTools(toolset) if _is_mcp(toolset) else toolset


def _is_mcp(toolset: AbstractToolset[Any]) -> bool:
    """True for an MCP toolset. It does not import the MCP client, which is an extra of Pydantic AI's."""
    return (module := sys.modules.get("pydantic_ai.mcp")) is not None and isinstance(toolset, module.MCPToolset)


def _is_durable(agent: AbstractAgent[Any, Any]) -> bool:
    own = agent.effective_root_capability.capabilities
    return isinstance(agent, DurableAgent) or any(isinstance(each, _Durability) for each in own)


def _external(tool: str) -> WorkflowError:
    return not_durable(f"The deferred call of {tool}", "Have the tool give its result, or wait with ctx.wait_for.")


def _flat(arguments: dict[str, Any], definition: ToolDefinition) -> dict[str, Any]:
    """The arguments as the schema has them: a tool whose one parameter is a model takes that model's fields."""
    if len(arguments) != 1 or arguments.keys() <= definition.parameters_json_schema.get("properties", {}).keys():
        return arguments
    (only,) = arguments.values()
    flat = to_jsonable_python(only, by_alias=True)
    return flat if isinstance(flat, dict) else arguments


def _as_json(value: object) -> Json:
    return to_jsonable_python(value, serialize_unknown=True)


def _result_as_json(result: Any) -> Json:
    is_wrapped = isinstance(result, ToolReturn)
    whole = _RETURN.dump_python(result if is_wrapped else ToolReturn(result), mode="json", by_alias=True)
    return whole if is_wrapped else whole["return_value"]


def _result_from_json(result: Json) -> ToolReturn[Any]:
    is_wrapped = isinstance(result, dict) and result.get("kind") == "tool-return" and "return_value" in result
    return _RETURN.validate_python(result if is_wrapped else {"return_value": result})
