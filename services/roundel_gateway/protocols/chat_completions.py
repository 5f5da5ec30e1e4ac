"""OpenAI's Chat Completions: a definition is a model, and a completion is a run."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, StrictBool
from starlette.requests import Request
from starlette.responses import Response

from roundel_contracts.base import Json
from roundel_contracts.conversation import WITHDRAWN, Turn
from roundel_contracts.definitions import Agent, Team
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.problems import Flaw, Path, Refused
from roundel_contracts.views import NewRun, StoredDefinition
from roundel_core.kernel.run import RunState
from roundel_gateway.context import RequestContext
from roundel_gateway.protocols import client_messages, exposed, run_starts
from roundel_gateway.protocols.follower import RunFollower, TextDelta, failure_of, is_paused_by_bug, text_is_the_answer
from roundel_gateway.protocols.transport import (
    bad_request,
    body_of,
    event,
    json_response,
    no_route,
    require_method,
    while_connected,
)
from roundel_gateway.streams.sse import EventStream, Feed
from roundel_values.json_values import as_text

_BROKEN_OFF = "\n\n[That answer broke off. It begins again.]\n\n"


class _Function(BaseModel):
    name: str
    arguments: str


class _ToolCall(BaseModel):
    id: str
    function: _Function


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Json = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str = ""


class _StreamOptions(BaseModel):
    include_usage: StrictBool | None = None


class _Completion(BaseModel):
    """The request fields that Roundel reads. Sampling settings belong to the definition, and are ignored."""

    model: str
    messages: Annotated[list[_Message], Field(min_length=1, max_length=client_messages.MAX_MESSAGES)]
    stream: StrictBool | None = None
    stream_options: _StreamOptions | None = None
    user: str | None = None
    metadata: dict[str, str] | None = None
    response_format: dict[str, Json] | None = None
    n: int | None = None
    tools: Json = None
    functions: Json = None
    logprobs: Json = None
    audio: Json = None


async def serve(ctx: RequestContext, request: Request, path: str) -> Response:
    try:
        match path.split("/"):
            case ["v1", "chat", "completions"]:
                return await _complete(ctx, request)
            case ["v1", "models"]:
                require_method(request, "GET")
                return json_response({"object": "list", "data": [*map(_model, await exposed.definitions(ctx))]})
            case ["v1", "models", name]:
                require_method(request, "GET")
                return json_response(_model(await exposed.definition(ctx, name)))
    except Refused as refused:
        raise _as_openai_error(refused) from None
    raise no_route(request)


def _as_openai_error(refused: Refused) -> Refused:
    """Map an error to OpenAI's conventions. OpenAI clients retry a 409, which would change nothing here."""
    status = 400 if refused.status in (409, 422) else refused.status
    code = "model_not_found" if refused.code == "not_exposed" else refused.code
    return Refused(status, code, refused.problem.detail, refused.problem.errors)


def _model(stored: StoredDefinition) -> Json:
    return {"id": stored.name, "object": "model", "created": int(stored.stored_at.timestamp()), "owned_by": "roundel"}


async def _complete(ctx: RequestContext, request: Request) -> Response:
    asked = await body_of(request, _Completion)
    target = (await exposed.definition(ctx, asked.model)).definition
    _reject_unsupported(asked, target)
    content, history = client_messages.split(_turns(asked.messages))
    metadata = {**(asked.metadata or {}), **({"user": asked.user} if asked.user else {}), "protocol": "openai"}
    new = NewRun(target=asked.model, input=exposed.input_from(ctx, target, content), metadata=metadata)
    run_request = run_starts.RunRequest(new=new, history=history or None, last_turn=Turn(role="user", content=content))
    if (key := request.headers.get("idempotency-key")) is not None:
        result = await run_starts.start_by_key(ctx, run_request, key)
    else:
        is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
        result = await run_starts.start_by_content(
            ctx, run_request, [content, history, metadata], maybe_lost="anything" if is_retry else "nothing"
        )
    follower = RunFollower(ctx, result.run)
    response: Response
    if asked.stream:
        with_usage = bool(asked.stream_options and asked.stream_options.include_usage)
        response = EventStream(ctx, _chunks(ctx, follower, with_usage), ends_itself=True)
    else:
        run = await while_connected(request, follower.until(is_paused_by_bug))
        message = {"role": "assistant", "content": await _answer(ctx, run), "refusal": None}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
        response = json_response(_envelope(run, "chat.completion", [choice]) | {"usage": _usage(run)})
    response.headers["X-Request-Id"] = result.run
    return response


def _reject_unsupported(asked: _Completion, target: Agent | Team) -> None:
    wants_json = (asked.response_format or {}).get("type", "text") != "text"
    unsupported = {
        "tools": asked.tools and "A definition calls its own tools, and never the client's.",
        "functions": asked.functions and "A definition calls its own tools, and never the client's.",
        "n": asked.n not in (None, 1) and "A run gives one answer.",
        "logprobs": asked.logprobs and "A run keeps no probabilities.",
        "audio": asked.audio and "A run answers in text.",
        "response_format": wants_json and not exposed.output_schema(target) and f"{target.name} has no output schema.",
    }
    if flaws := [Flaw.at((key,), f"{why} Leave this out.") for key, why in unsupported.items() if why]:
        raise bad_request(*flaws)


def _turns(messages: list[_Message]) -> list[Turn]:
    """Convert messages to turns. The client's instructions go first, wherever it put them."""
    instructions, said = list[Turn](), list[Turn]()
    for nth, message in enumerate(messages):
        content = _content(message.content, ("messages", nth, "content"), with_files=message.role == "user")
        match message.role:
            case "system" | "developer":
                instructions += [client_messages.instructions(content)] if content else []
            case "user":
                said.append(Turn(role="user", content=content))
            case "assistant":
                calls = [
                    client_messages.call_of(it.id, it.function.name, it.function.arguments)
                    for it in message.tool_calls or ()
                ]
                said.append(client_messages.answer(content, calls))
            case "tool":
                said.append(Turn(role="tool", content=content, call_id=message.tool_call_id))
    return said and instructions + said


def _content(content: Json, path: Path, *, with_files: bool) -> Json:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise bad_request(Flaw.at(path, "Give a text, or a list of parts."))
    parts: list[Json] = []
    for nth, part in enumerate(content):
        match part:
            case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
                parts.append(text)
            case {"type": "image_url", "image_url": {"url": str(url)}} if with_files:
                parts.append(client_messages.attachment("image", url, None, (*path, nth)))
            case {"type": "file", "file": {"file_data": str(data)} as file} if with_files:
                url = data if data.startswith("data:") else f"data:;base64,{data}"
                parts.append(client_messages.attachment("file", url, file.get("filename"), (*path, nth)))
            case _:
                remedy = "Give text; or, in a user's message, an image_url or a file with its file_data."
                raise bad_request(Flaw.at((*path, nth), f"This part is not supported. {remedy}"))
    return client_messages.content_of(parts)


async def _answer(ctx: RequestContext, run: RunState) -> str:
    await run_starts.mark_answered(ctx, run)
    if run.progress.status != "succeeded":
        raise failure_of(run)
    return "" if run.output is None else as_text(run.output)


async def _chunks(ctx: RequestContext, follower: RunFollower, with_usage: bool) -> Feed:
    """Stream a completion. Chunks cannot be retracted, so only an agent whose text is the answer streams live."""
    run, said, between = follower.run, "", ""

    def chunk(delta: Json, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
        return event(_envelope(run, "chat.completion.chunk", [choice]) | ({"usage": None} if with_usage else {}))

    async with follower.updates(live_text=True) as updates:
        async for update in updates:
            match update:
                case Event(data=e.RunStarted()):
                    yield chunk({"role": "assistant", "content": ""})
                case TextDelta(step, _, text, replaces) if text_is_the_answer(run, step):
                    if replaces:
                        said, between = "", f"\n\n{WITHDRAWN}\n\n"
                    yield chunk({"content": between + text})
                    said, between = said + text, ""
                case Event(data=e.ModelRequested()) if said:
                    said, between = "", between or "\n\n"
                case Event(data=e.ModelFailed()) if said:
                    said, between = "", _BROKEN_OFF
                case Event(data=e.ReviewRequested(id=id)):
                    yield b": waiting for the review %b\n\n" % id.encode()
                case None if is_paused_by_bug(run):
                    break
                case None:
                    yield b""
    if (answer := await _answer(ctx, run)) != said:
        yield chunk({"content": ("\n\n" if said else between) + answer})
    yield chunk({}, "stop")
    if with_usage:
        yield event(_envelope(run, "chat.completion.chunk", []) | {"usage": _usage(run)})
    yield b"data: [DONE]\n\n"


def _envelope(run: RunState, object: str, choices: list[Json]) -> dict[str, Json]:
    created = int(run.created_at.timestamp())
    return {"id": run.id, "object": object, "created": created, "model": run.start.target, "choices": choices}


def _usage(run: RunState) -> Json:
    """The token usage of all the run's model calls."""
    used, cached = run.progress.usage, sum(each.cached_tokens for each in run.end.spent) if run.end else 0
    return {
        "prompt_tokens": used.input_tokens,
        "completion_tokens": used.output_tokens,
        "total_tokens": used.input_tokens + used.output_tokens,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
