"""MCP over Streamable HTTP, with no sessions, so that any gateway answers any request. No request casts a vote."""

import sys
from importlib.metadata import version
from time import monotonic
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from roundel_contracts.base import Json
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.ids import RUN_ID
from roundel_contracts.problems import Flaw, Refused
from roundel_core.error_messages import invalid
from roundel_core.kernel.run import RunState
from roundel_gateway.access import model_keys
from roundel_gateway.context import RequestContext
from roundel_gateway.protocols import exposed, run_starts
from roundel_gateway.protocols.follower import RunFollower, failure_of, wait_reason
from roundel_gateway.protocols.mcp_tools import ServedDefinition, ServedTool, structured
from roundel_gateway.protocols.transport import no_route, with_body
from roundel_gateway.routes.definitions import known_tools
from roundel_values.digits import decode
from roundel_values.json_values import as_text, digest

_VERSION = version("roundel")
_KEY = "roundel/idempotency-key"
_REPEAT = "roundel_repeat"
"""An extra argument that every tool accepts. A model has no other way to say that a call is not a retry."""
_CLOSES_ITS_STREAM = "2026-07-28"
"""The first MCP revision in which a client that stops listening closes the call's stream."""
_INSTRUCTIONS = (
    "Each call is a run in Roundel, which may wait for a person's approval. If a call says that it is still open, or "
    "if it times out, call again with exactly the same arguments. That gets its result, and starts nothing twice."
)

Context = ServerRequestContext[Any, Any]


async def serve(ctx: RequestContext, request: Request, path: str) -> ASGIApp:
    if path:
        raise no_route(request)
    await model_keys.mark(ctx)
    body = await request.body()
    match message := decode(body or b"null"):
        case {"method": "notifications/cancelled", "params": {"requestId": id}}:
            await run_starts.mark_abandoned(ctx, _call(ctx, id))
    handlers = _Handlers(ctx, message)
    server: Server[Any] = Server(
        "roundel",
        version=_VERSION,
        instructions=_INSTRUCTIONS,
        get_tool_input_schema=lambda name: None,  # Or it would list all tools for each call, to check its headers.
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
    )
    sessions = StreamableHTTPSessionManager(server, stateless=True, max_request_body_size=sys.maxsize)

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        async with sessions.run():
            await sessions.handle_request(scope, with_body(body, receive), send)

    return answer


def _call(ctx: RequestContext, id: Json) -> str:
    """An id for a JSON-RPC call. Two clients of one principal may share it, so a cancellation never stops a run."""
    return digest([ctx.workspace, ctx.caller.actor, id])


class _Handlers:
    """Handles one MCP request. `message` keeps its numbers' exact digits, which the SDK's copy loses."""

    def __init__(self, ctx: RequestContext, message: Json) -> None:
        self._ctx, self._message = ctx, message
        self._exposure = ctx.runtime.configuration.expose

    async def list_tools(self, mcp: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        try:
            definitions = [ServedDefinition(each.definition) for each in await exposed.definitions(self._ctx)]
            served: list[ServedDefinition | ServedTool] = [*definitions, *(await self._tools()).values()]
        except Refused as refused:
            raise MCPError(-32000, refused.problem.detail) from None
        return types.ListToolsResult(tools=[each.listed() for each in served])

    async def call_tool(self, mcp: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        """Run a tool. Errors that a model could fix, or should report, are results instead of protocol errors."""
        ctx, arguments = self._ctx, dict(self._message["params"].get("arguments") or {})
        call, repeated = _call(ctx, self._message["id"]), arguments.pop(_REPEAT, None)
        try:
            if repeated is not None and not RUN_ID.fullmatch(as_text(repeated)):
                raise invalid("invalid_input", [Flaw.at((_REPEAT,), "Give the id of the run that you mean to repeat.")])
            new, content = (await self._served(params.name)).run_for(arguments)
            run_request = run_starts.RunRequest(new=new)
            if (key := (params.meta or {}).get(_KEY)) is not None:
                result = await run_starts.start_by_key(ctx, run_request, as_text(key))
            else:
                maybe_lost: run_starts.MaybeLost = (
                    "writes" if mcp.protocol_version < _CLOSES_ITS_STREAM else "guarded writes"
                )
                result = await run_starts.start_by_content(
                    ctx, run_request, content, attempt=repeated or "", call=call, maybe_lost=maybe_lost
                )
            run = await self._follow(mcp, result.run)
            await run_starts.mark_answered(ctx, run, call)
        except Refused as refused:
            if refused.code == "not_exposed":
                raise MCPError(types.INVALID_PARAMS, refused.problem.detail) from None
            return types.CallToolResult(content=[_text(refused.problem.detail)], is_error=True)
        return _result(run, earlier=result.earlier)

    async def _tools(self) -> dict[str, ServedTool]:
        known = await known_tools(self._ctx) if self._exposure.tools else {}
        return {
            name: ServedTool(known[name]) for name in self._exposure.tools if name in known and not known[name].in_run
        }

    async def _served(self, name: str) -> ServedDefinition | ServedTool:
        if name in self._exposure.tools and (tool := (await self._tools()).get(name)):
            return tool
        return ServedDefinition((await exposed.definition(self._ctx, name)).definition)

    async def _follow(self, mcp: Context, id: str) -> RunState:
        """Report progress until the run ends, or has been waiting for `expose.wait_seconds`."""
        follower, moved_at = RunFollower(self._ctx, id), monotonic()
        async with follower.updates() as updates:
            async for update in updates:
                if isinstance(update, Event):
                    if message := _progress(update):
                        await mcp.session.report_progress(update.seq, message=message)
                    moved_at = monotonic()
                elif wait_reason(follower.run) and monotonic() - moved_at >= self._exposure.wait_seconds:
                    break
        return follower.run


def _progress(event: Event) -> str | None:
    match event.data:
        case e.StepStarted():
            return f"Started {event.step}"
        case e.ModelRequested():
            return f"{event.step} is asking its model"
        case e.ToolRequested(tool=tool):
            return f"Calling {tool}"
        case e.ReviewRequested(id=id):
            return f"Waiting for a person to decide {id}"
    return None


def _result(run: RunState, *, earlier: bool) -> types.CallToolResult:
    """A run as a tool result. An open run is an error, so that no client takes it for a success."""
    status, value = run.progress.status, None
    if status == "succeeded":
        texts = [as_text(run.output)]
        value = structured(run.start.definitions[run.start.target], run.output)
    elif run.ended:
        texts = [failure_of(run).problem.detail]
    else:
        again = "Tell your user. To get the result, call again later with exactly the same arguments."
        texts = [f"This call is still open, as {run.id}. {wait_reason(run)} {again}"]
    if earlier and run.ended_at:
        when = run.ended_at.isoformat(timespec="seconds")
        texts.append(f"This is the result of your earlier call with these arguments, at {when}. Nothing ran again.")
        texts.append(f'Only if it is meant to happen a second time, add the argument "{_REPEAT}": "{run.id}".')
    return types.CallToolResult(
        content=[*map(_text, texts)],
        structured_content=value,
        is_error=status != "succeeded",
        _meta={"roundel/run": run.id, "roundel/status": status},
    )


def _text(text: str) -> types.TextContent:
    return types.TextContent(text=text)
