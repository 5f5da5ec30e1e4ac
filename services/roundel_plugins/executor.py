"""Executes a call of a plugin's tool or action in its sandboxed process."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from prometheus_client import Counter
from pydantic import ValidationError

from roundel_bus.wire import Message
from roundel_contracts.manifests import Function
from roundel_contracts.plugins import BLOCKED
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.requests import CallsCancelled
from roundel_contracts.requests.plugins import Executed, ExecuteFunction, FindFunction, Found
from roundel_core.error_messages import unknown
from roundel_plugins.host.context import HostContext
from roundel_plugins.host.dispatch import dispatch_host_call
from roundel_plugins.installations import Installation, Installations
from roundel_plugins.pool import PluginPool, ProcessKey
from roundel_service import tracing
from roundel_service.runtime import Runtime
from roundel_service.tasks import retry_while_unavailable
from roundel_service.workspaces import WorkspaceAccessCache

if TYPE_CHECKING:
    from roundel_plugins.process import PluginProcess

_CALLS = Counter("roundel_plugin_calls", "Calls of plugins' tools and actions", ["status"])


class PluginExecutor:
    def __init__(self, runtime: Runtime, installations: Installations, pool: PluginPool) -> None:
        self._runtime = runtime
        self._installations = installations
        self._pool = pool
        self._terms = WorkspaceAccessCache(runtime.log)
        self._reads: dict[asyncio.Timeout, str] = {}

    async def find(self, query: FindFunction) -> Found:
        installation = await self._installations.enabled(query.workspace, query.plugin)
        function = _function(installation, query.tool)
        spec = installation.manifest.spec(query.tool, function)
        return Found(spec=spec, digest=installation.digest, timeout_seconds=function.timeout_seconds)

    async def execute(self, command: ExecuteFunction) -> Executed:
        call = command.call
        tracing.set_context(call.traceparent, call.run, call.step)
        installation = await self._check_installation(command)
        function = _function(installation, call.tool)
        context = HostContext(self._runtime, self._installations, self._terms, call, installation, function)
        began = asyncio.get_running_loop().time()
        # The metadata is anyone's to write, but it decides only how long a call waits.
        async with self._pool.process(
            ProcessKey.of(call.workspace, installation), nested="parent_run" in call.metadata
        ) as it:
            if asyncio.get_running_loop().time() > began + 0.005:  # It has waited, and things may have changed.
                await self._check_installation(command)
            ended = await self._call_in_process(it, context)
        _CALLS.labels(ended.status).inc()
        scrubber = self._runtime.scrubber()  # The tools service does too, but by then it has crossed the bus.
        ended = ended.model_copy(update={"output": scrubber.value(ended.output), "reason": scrubber.text(ended.reason)})
        return await retry_while_unavailable(partial(self._runtime.redactor.redact, call.workspace, call.run, ended))

    def on_cancelled(self, message: Message) -> None:
        """Stop the cancelled reads. A write goes on, since stopping it would leave its outcome unknown."""
        effects = CallsCancelled.from_bytes(message.data).effects
        for timeout, effect in self._reads.items():
            if effect in effects and not timeout.expired():
                timeout.reschedule(0)

    async def _check_installation(self, command: ExecuteFunction) -> Installation:
        try:
            installation = await self._installations.enabled(command.call.workspace, command.call.plugin or "")
        except Unavailable as error:
            raise Unavailable(str(error)) from None
        if installation.digest != command.digest:
            raise Refused(409, "plugin_changed", "The plugin was upgraded just now. Try again.")
        return installation

    async def _call_in_process(self, process: "PluginProcess", context: HostContext) -> Executed:
        from roundel_plugins.process import ProcessLost

        call, function = context.call, context.function
        about = {"idempotency_key": call.key, "run_id": call.run, "step": call.step}
        request = {
            "entrypoint": context.installation.manifest.entrypoint,
            "function": function.name.replace("-", "_"),
            "arguments": call.arguments,
            "context": about | {"workspace": call.workspace, "started_by": call.started_by},
        }
        timeout = asyncio.timeout(function.timeout_seconds)
        try:
            async with timeout:
                if function.effect == "read":
                    self._reads[timeout] = call.effect
                message = await process.exchange(request)
                while "ask" in message:
                    result = await dispatch_host_call(context, message["ask"], message.get("arguments"))
                    message = await process.exchange(result)
            process.calls += 1
            return Executed.model_validate(message)
        except TimeoutError:
            why = f"It took longer than {function.timeout_seconds:g} s (its `timeout_seconds`)."
        except ProcessLost as lost:
            why = str(lost)
        except ValidationError:
            why = "It sent what the SDK would not."
        finally:
            self._reads.pop(timeout, None)
        process.stop()
        return Executed(status="unknown", reason=f"The plugin {call.plugin} did not finish. {why}")


def _function(installation: Installation, tool: str) -> Function:
    functions = installation.manifest.functions()
    if tool not in functions:
        raise Refused(404, BLOCKED, unknown("tool or action", tool, functions))
    return functions[tool]
