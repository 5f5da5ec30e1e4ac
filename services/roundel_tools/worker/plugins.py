"""Adapts a plugin's tool or action to the pipeline. The plugins service looks it up and executes it."""

import asyncio
from dataclasses import replace
from importlib import import_module
from typing import Any

from roundel.tools import Tool, UnknownOutcome
from roundel_contracts.base import Json
from roundel_contracts.plugins import BLOCKED
from roundel_contracts.problems import Refused
from roundel_contracts.requests.plugins import WAIT_SECONDS, Executed, ExecuteFunction, FindFunction, Found
from roundel_contracts.tool_calls import CallTool
from roundel_service.runtime import Runtime
from roundel_tools.pipeline.invocation import CallFailed, ToolInvocation, WorkerConfig

_PATIENCE_SECONDS = 5
_MARGIN_SECONDS = 15
"""Added to a call's timeout, which the plugins service enforces, in case that service has died."""
_CACHE_SIZE = 1000


class PluginChanged(CallFailed):
    """The plugin is not the one for which the call was admitted, so it did not begin."""


class PluginTools:
    """Finds a plugin's tool or action for a call, and remembers how it was last found."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._cache: dict[tuple[str, str], tuple[Found, Any]] = {}
        """The last look-up of each tool and the model of its arguments, by workspace and name."""

    async def invocation(self, call: CallTool, config: WorkerConfig) -> ToolInvocation:
        """Look the tool up in the plugins service, and return the call's invocation."""
        assert call.plugin
        query = FindFunction(workspace=call.workspace, plugin=call.plugin, tool=call.tool)
        try:
            found = await self._runtime.asker.ask(query, patience=_PATIENCE_SECONDS)
            tool = PluginTool(self._runtime, call, found, await self._model(call, found))
        except Refused as refused:
            return ToolInvocation(call, replace(config, tools={}), _call_failure(refused))
        except ValueError as error:
            return ToolInvocation(
                call, replace(config, tools={}), CallFailed("plugin_error", str(error), retryable=False)
            )
        return ToolInvocation(call, replace(config, tools={call.tool: tool}))

    def cached_invocation(self, call: CallTool, config: WorkerConfig) -> ToolInvocation | None:
        """Return a read's invocation with no look-up.

        If the plugin has changed, executing it raises `PluginChanged`.
        """
        cached = self._cache.get((call.workspace, call.tool))
        if cached is None or call.pinned_effect != "read" or call.check_only or cached[0].spec.plugin != call.plugin:
            return None
        return ToolInvocation(call, replace(config, tools={call.tool: PluginTool(self._runtime, call, *cached)}))

    async def _model(self, call: CallTool, found: Found) -> Any:
        def make() -> Any:
            return import_module("roundel_tools.pipeline.json_schema").arguments_model(found.spec.parameters)

        cached = self._cache.get(key := (call.workspace, call.tool))
        if cached is None or cached[0] != found:
            cached = self._cache[key] = found, await asyncio.to_thread(make)
            if len(self._cache) > _CACHE_SIZE:
                del self._cache[next(iter(self._cache))]
        return cached[1]


class PluginTool(Tool[..., Any]):
    def __init__(self, runtime: Runtime, call: CallTool, found: Found, arguments: Any) -> None:
        self.spec, self.arguments = found.spec, arguments
        self.function, self.parameter_names, self.context_parameter = self._run, ["arguments"], None
        self._seconds = found.timeout_seconds + WAIT_SECONDS + _MARGIN_SECONDS
        self.timeout_seconds = self._seconds + _PATIENCE_SECONDS + 1
        self._runtime, self._call, self._digest = runtime, call, found.digest
        self._loop = asyncio.get_running_loop()

    async def _run(self, arguments: dict[str, Json]) -> Json:
        """Pass the call from the tools' event loop to the service's, which has the connection to NATS."""
        ended = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._execute(arguments), self._loop))
        match ended.status:
            case "ok":
                return ended.output
            case "skipped":
                return {"skipped": ended.reason}
            case "blocked":
                raise CallFailed(BLOCKED, ended.reason, retryable=False)
            case "unknown" if self.spec.effect == "write" or self._call.pinned_effect == "write":
                raise UnknownOutcome(ended.reason)
        raise CallFailed("plugin_error", ended.reason, retryable=True)

    async def _execute(self, arguments: dict[str, Json]) -> Executed:
        command = ExecuteFunction(call=self._call.model_copy(update={"arguments": arguments}), digest=self._digest)
        try:
            return await self._runtime.asker.ask(command, timeout=self._seconds)
        except Refused as refused:
            # A reply that was too large for NATS is read from Postgres, so that failing says nothing of the call.
            if refused.code in ("outcome_unknown", "internal_error", "database_unavailable"):
                return Executed(status="unknown", reason=str(refused))
            raise _call_failure(refused) from None


def _call_failure(refused: Refused) -> CallFailed:
    if refused.status in (403, 404):
        return CallFailed(BLOCKED, str(refused), retryable=False)
    kind = PluginChanged if refused.code == "plugin_changed" else CallFailed
    return kind("plugin_unavailable", f"The call did not begin. {refused}", retryable=True)
