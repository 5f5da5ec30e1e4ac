"""`remote_agent`: an agent elsewhere that speaks A2A 1.x, as a tool."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any

import httpx2
from a2a import types as a2a
from a2a.client import A2ACardResolver, A2AClientError, Client, ClientConfig, ClientFactory
from a2a.utils.errors import A2AError, InternalError, InvalidAgentResponseError, TaskNotFoundError
from google.protobuf.json_format import MessageToDict, ParseError
from pydantic import Field

from roundel.bounded_stream import BoundedStream
from roundel.tools import Tool, ToolContext, ToolError, UnknownOutcome
from roundel_contracts.base import Json
from roundel_contracts.conversation import Effect
from roundel_values.attachments import AttachmentContent
from roundel_values.backoff import Backoff
from roundel_values.json_values import as_text

_MAX_REPLY_BYTES = 32 * 1024 * 1024
_REQUEST_SECONDS = 60
_FAILED_STATES = {
    a2a.TaskState.TASK_STATE_FAILED: "failed",
    a2a.TaskState.TASK_STATE_REJECTED: "refused the task",
    a2a.TaskState.TASK_STATE_CANCELED: "cancelled the task",
}
_AT_REST = {*_FAILED_STATES, a2a.TaskState.TASK_STATE_COMPLETED, a2a.TaskState.TASK_STATE_INPUT_REQUIRED}
_CLIENT_ERRORS = (A2AError, ParseError, ValueError, TypeError, AttributeError)
"""What the A2A client raises. The last three come from a reply that does not follow the protocol."""


def remote_agent(
    name: str,
    url: str,
    description: str,
    *,
    secret: str | None = None,
    effect: Effect = "write",
    timeout_seconds: float | None = None,
) -> Tool[..., Any]:
    """A tool that gives the agent at `url` a task, and waits for the result. Assign it to a name in a file of tools/.

    `url` is what comes before /.well-known/agent-card.json. `secret` names the variable that holds its bearer token.
    The `description` is yours to write, since an agent's own card could tell your model anything.
    """
    if not url.startswith(("http://", "https://")):
        raise ValueError(f"The url of {name} is {url!r}. Begin it with http:// or https://.")

    async def call(
        ctx: ToolContext,
        message: Annotated[str, Field(min_length=1, description="What you want of the agent, with all it must know.")],
        task: Annotated[
            str | None, Field(description="Only to answer a question that it asked: its task's id.")
        ] = None,
    ) -> Any:
        headers = {"Accept-Encoding": "identity"} | (
            {"Authorization": f"Bearer {ctx.secret(secret)}"} if secret else {}
        )
        hooks = {"response": [_bound]}
        async with httpx2.AsyncClient(headers=headers, timeout=_REQUEST_SECONDS, event_hooks=hooks) as http:
            client = await _connected(name, url, http)
            parts = [a2a.Part(text=message)]
            sent = a2a.Message(message_id=ctx.idempotency_key, task_id=task, role=a2a.Role.ROLE_USER, parts=parts)
            reply = await _send(name, client, sent)
            if reply.HasField("message"):
                return _value_of(reply.message.parts)
            return _result_of(name, await _poll(name, client, reply.task, ctx))

    call.__doc__ = description
    return Tool(call, effect, name, timeout_seconds)


async def _connected(name: str, url: str, http: httpx2.AsyncClient) -> Client:
    """Connect through the agent's card. It may name any address, so only those at the configured origin are used."""
    try:
        card = await A2ACardResolver(http, url.rstrip("/")).get_agent_card()
        own = [each for each in card.supported_interfaces if _origin(each.url) == _origin(url)]
        if not own:
            raise ValueError("its card names no interface at that scheme, host and port")
        card.ClearField("supported_interfaces")
        card.supported_interfaces.extend(own)
        bindings = ["JSONRPC", "HTTP+JSON"]
        config = ClientConfig(streaming=False, polling=True, httpx_client=http, supported_protocol_bindings=bindings)
        return ClientFactory(config).create(card)
    except (*_CLIENT_ERRORS, httpx2.InvalidURL) as error:
        raise ToolError(f"{name} cannot be used at {url}, and was sent nothing: {error}") from None


def _origin(url: str) -> tuple[str, str, int | None]:
    parsed = httpx2.URL(url)
    return parsed.scheme, parsed.host, parsed.port


async def _send(name: str, client: Client, message: a2a.Message) -> a2a.StreamResponse:
    try:
        (reply,) = [each async for each in client.send_message(a2a.SendMessageRequest(message=message))]
    except _CLIENT_ERRORS as error:
        if _was_not_processed(error):
            raise ToolError(f"{name} did not take the message: {error}") from None
        raise UnknownOutcome(f"{name} may have taken the message, but gave no answer that says so: {error}") from None
    return reply


def _was_not_processed(error: Exception) -> bool:
    if isinstance(cause := error.__cause__, httpx2.HTTPStatusError):
        return cause.response.is_client_error
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        return True
    unclear = A2AClientError | InternalError | InvalidAgentResponseError
    return isinstance(error, A2AError) and not isinstance(error, unclear)


async def _poll(name: str, client: Client, task: a2a.Task, ctx: ToolContext) -> a2a.Task:
    """Poll the task until it ends or asks, through any outage. Cancels it if the call is cancelled or times out."""
    delays = Backoff(0.075, 2, factor=1.5).delays()
    try:
        while task.status.state not in _AT_REST and not ctx.cancelled:
            await asyncio.sleep(next(delays))
            try:
                task = await client.get_task(a2a.GetTaskRequest(id=task.id, history_length=1))
            except TaskNotFoundError:
                raise UnknownOutcome(f"{name} no longer knows its task {task.id}.") from None
            except _CLIENT_ERRORS:
                continue
    finally:
        if task.status.state not in _AT_REST:
            with suppress(*_CLIENT_ERRORS):
                task = await client.cancel_task(a2a.CancelTaskRequest(id=task.id))
            if task.status.state != a2a.TaskState.TASK_STATE_COMPLETED and ctx.cancelled:
                raise UnknownOutcome(f"{name} was told to cancel its task {task.id}, and may have done part of it.")
    return task


def _result_of(name: str, task: a2a.Task) -> Json:
    """The result of a completed task. Any other state raises, so that no step continues from a question."""
    said = _value_of(task.status.message.parts)
    if task.status.state == a2a.TaskState.TASK_STATE_INPUT_REQUIRED:
        raise ToolError(f"{name} asks: {as_text(said)}\nTo answer, call {name} again with task={task.id!r}.")
    if ending := _FAILED_STATES.get(task.status.state):
        raise ToolError(f"{name} {ending}. {as_text(said)}".strip())
    if not (outputs := [_value_of(artifact.parts) for artifact in task.artifacts]):
        return said or _value_of(
            part for it in task.history[-1:] if it.role == a2a.Role.ROLE_AGENT for part in it.parts
        )
    return outputs[0] if len(outputs) == 1 else outputs


def _value_of(parts: Iterable[a2a.Part]) -> Json:
    """The parts as one value. Texts are joined with no separator, since a streaming agent leaves a part per chunk."""
    values: list[Json] = []
    for part in parts:
        match part.WhichOneof("content"):
            case "text":
                values.append(part.text)
            case "data":
                values.append(_with_whole_numbers(MessageToDict(part.data)))
            case "raw" | "url":
                type = "image" if part.media_type.startswith("image/") else "file"
                url = part.url or AttachmentContent.of(part.raw, part.media_type).url
                values.append({"type": type, "url": url, "name": part.filename})
    if all(isinstance(value, str) for value in values):
        return "".join(values)
    return values[0] if len(values) == 1 else values


def _with_whole_numbers(value: Json) -> Json:
    """Turn protobuf's whole floats into integers. One past 2**53 stays a float, as it may have been rounded."""
    if isinstance(value, dict):
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


async def _bound(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = BoundedStream(response.stream, _MAX_REPLY_BYTES)
