"""A `durable` agent's tool, as the pipeline takes any tool."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, field_validator

from roundel.tools import Tool
from roundel.workflows.errors import StepFailed
from roundel.workflows.steps import OwnTool
from roundel_contracts.activations import Mistake
from roundel_contracts.base import Json
from roundel_contracts.digits import decode, encode
from roundel_contracts.tool_calls import CallTool
from roundel_tools.identity import TypedArguments
from roundel_tools.invocation import CallFailed, ToolInvocation, WorkerConfig


class _AgentsTool(Tool[..., Any]):
    def __init__(self, own: OwnTool, call: CallTool) -> None:
        """Its schema is the framework's, so none of what `Tool` works out from a signature applies."""
        self.spec, self.timeout_seconds, self.arguments = own.spec, None, _arguments_model(own)
        self.function, self.parameter_names, self.context_parameter = self._run, ["arguments"], None
        self._own, self._call = own, call

    async def _run(self, arguments: dict[str, Any]) -> object:
        """A framework that validates is given what was sent, so that no validator is applied to its own result."""
        try:
            sent = self._call.arguments if self._own.validate else arguments
            return await self._own.run(sent, self._call.approval is not None)
        except StepFailed as failed:
            raise CallFailed(failed.code, str(failed), retryable=False) from None


def invocation_of(call: CallTool, found: OwnTool | Mistake | None, config: WorkerConfig) -> ToolInvocation:
    """No tool of the project stands in for it, whatever its name."""
    if not isinstance(found, OwnTool):
        missing = (
            None
            if found is None
            else CallFailed(found.cause.code, f"The call did not run. {found.cause.message}", retryable=False)
        )
        return ToolInvocation(call, replace(config, tools={}), missing)
    if found.asks and call.approval is None:
        call = call.model_copy(update={"must_ask": True})
    return ToolInvocation(call, replace(config, tools={call.tool: _AgentsTool(found, call)}))


def _arguments_model(own: OwnTool) -> type[BaseModel]:
    if own.validate is None:
        return _schema_model(encode(own.spec.parameters))
    validate = own.validate

    class Arguments(TypedArguments):
        @field_validator("root")
        @classmethod
        def _validate(cls, given: dict[str, Json]) -> dict[str, Any]:
            return validate(given)

    return Arguments


@lru_cache(1024)
def _schema_model(schema: bytes) -> type[BaseModel]:
    from roundel_tools.mcp.schemas import arguments_model  # Few workers need jsonschema.

    return arguments_model(decode(schema))
