"""Adapts a `durable` agent's tool to the pipeline."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, field_validator

from roundel.tools import Tool
from roundel.workflows.errors import WorkflowError
from roundel.workflows.steps import DurableToolCall
from roundel_contracts.activations import WorkflowFault
from roundel_contracts.base import Json
from roundel_contracts.tool_calls import CallTool
from roundel_tools.pipeline.arguments import TypedArguments
from roundel_tools.pipeline.invocation import CallFailed, ToolInvocation, WorkerConfig
from roundel_values.digits import decode, encode

_THREADS = ThreadPoolExecutor(256, "roundel-agent-tool")
"""The default executor for frameworks' sync tools, since asyncio's own has only a few threads."""


class _FrameworkTool(Tool[..., Any]):
    def __init__(self, own: DurableToolCall, call: CallTool) -> None:
        """Skip `Tool.__init__`, since the schema comes from the framework and not from a signature."""
        self.spec, self.timeout_seconds, self.arguments = own.spec, None, _arguments_model(own)
        self.function, self.parameter_names, self.context_parameter = self._run, ["arguments"], None
        self._own, self._call = own, call

    async def _run(self, arguments: dict[str, Any]) -> object:
        """Run the tool.

        A framework that validates gets the arguments as sent, so that no validator is applied twice.
        """
        asyncio.get_running_loop().set_default_executor(_THREADS)
        try:
            sent = self._call.arguments if self._own.validate else arguments
            return await self._own.run(sent, self._call.approval is not None)
        except WorkflowError as failed:
            raise CallFailed(failed.code, str(failed), retryable=False) from None


def invocation_for(
    call: CallTool, found: DurableToolCall | WorkflowFault | None, config: WorkerConfig
) -> ToolInvocation:
    """Return the invocation of an agent's tool. No tool of the project stands in for it, whatever its name."""
    if not isinstance(found, DurableToolCall):
        missing = (
            None
            if found is None
            else CallFailed(found.cause.code, f"The call did not run. {found.cause.message}", retryable=False)
        )
        return ToolInvocation(call, replace(config, tools={}), missing)
    if found.asks and call.approval is None:
        call = call.model_copy(update={"must_ask": True})
    if found.allowed and not any(fnmatchcase(call.tool, glob) for glob in config.permissions.tools):
        config = replace(config, permissions=config.permissions.model_copy(update={"tools": {call.tool: "allow"}}))
    return ToolInvocation(call, replace(config, tools={call.tool: _FrameworkTool(found, call)}))


def _arguments_model(own: DurableToolCall) -> type[BaseModel]:
    return _typed_model(own.validate) if own.validate else _schema_model(encode(own.spec.parameters))


@lru_cache(1024)
def _typed_model(validate: Callable[[dict[str, Json]], dict[str, Any]]) -> type[BaseModel]:
    class Arguments(TypedArguments):
        @field_validator("root")
        @classmethod
        def _validate(cls, given: dict[str, Json]) -> dict[str, Any]:
            return validate(given)

    return Arguments


@lru_cache(1024)
def _schema_model(schema: bytes) -> type[BaseModel]:
    from roundel_tools.pipeline.json_schema import arguments_model  # Few workers need jsonschema.

    return arguments_model(decode(schema))
