"""AG-UI: a request follows a run until it ends or waits for people, and `resume` casts the caller's votes."""

from collections.abc import Iterable, Sequence

from ag_ui import core as ui
from ag_ui.encoder import EventEncoder
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response

from roundel_contracts.base import Json
from roundel_contracts.conversation import Turn
from roundel_contracts.definitions import Agent, Team
from roundel_contracts.problems import Flaw, Path, Refused
from roundel_contracts.requests import GetReview
from roundel_contracts.reviews import Ballot, Review
from roundel_contracts.views import NewRun
from roundel_core.error_messages import explain
from roundel_core.kernel.run import RunState
from roundel_gateway import run_reader
from roundel_gateway.context import RequestContext
from roundel_gateway.dependencies import ask, checked_id
from roundel_gateway.protocols import client_messages, exposed, run_starts
from roundel_gateway.protocols.ag_ui_events import EventWriter
from roundel_gateway.protocols.follower import RunFollower, failure_of, is_paused_by_bug, pending_reviews
from roundel_gateway.protocols.transport import bad_request, body_of, no_route
from roundel_gateway.routes.reviews import cast_vote
from roundel_gateway.run_reader import with_current_votes
from roundel_gateway.streams.sse import EventStream, Feed

_ENCODER = EventEncoder()
_MAX_RESUMED = 1000
_CLOSED = ("review_decided", "review_expired", "review_withdrawn")


async def serve(ctx: RequestContext, request: Request, path: str) -> Response:
    if "/" in path:
        raise no_route(request)
    asked = await body_of(request, ui.RunAgentInput)
    target = (await exposed.definition(ctx, path)).definition
    if asked.resume:
        run, closed = await _resume(ctx, target, asked.thread_id, asked.resume)
    else:
        run, closed = await _start(ctx, target, asked), set[str]()
    return EventStream(ctx, _events(ctx, RunFollower(ctx, run), asked, closed), ends_itself=True)


async def _start(ctx: RequestContext, target: Agent | Team, asked: ui.RunAgentInput) -> str:
    """Start or rejoin a run. Messages after the user's last are a partial answer, and no part of the request."""
    if len(asked.messages) > client_messages.MAX_MESSAGES:
        raise bad_request(Flaw.at(("messages",), f"Send at most {client_messages.MAX_MESSAGES}."))
    end = max((nth + 1 for nth, message in enumerate(asked.messages) if message.role == "user"), default=0)
    content, history = client_messages.split([turn for nth in range(end) for turn in _turn(asked.messages[nth], nth)])
    context = [client_messages.instructions(f"{each.description}: {each.value}") for each in asked.context or ()]
    new = NewRun(
        target=target.name,
        input=exposed.input_from(ctx, target, content),
        metadata={"protocol": "ag-ui"},
        thread=client_messages.thread(asked.thread_id, ("threadId",)),
        on_busy="reject",
    )
    run_request = run_starts.RunRequest(
        new=new, history=(*context, *history), last_turn=Turn(role="user", content=content)
    )
    same = [asked.thread_id, history, content]
    try:
        return (await run_starts.start_by_content(ctx, run_request, same, attempt=asked.run_id)).run
    except Refused as refused:
        if refused.code != "thread_busy":
            raise
    remedy = "Answer its interrupts with `resume`, or send its messages again to follow it."
    raise Refused(409, "thread_busy", f"This thread has an open run. {remedy}")


def _turn(message: ui.Message, nth: int) -> list[Turn]:
    path = ("messages", nth, "content")
    match message:
        case ui.SystemMessage() | ui.DeveloperMessage():
            return [client_messages.instructions(message.content)]
        case ui.UserMessage():
            return [Turn(role="user", content=_content(message.content, path))]
        case ui.AssistantMessage():
            calls = [
                client_messages.call_of(it.id, it.function.name, it.function.arguments)
                for it in message.tool_calls or ()
            ]
            return [client_messages.answer(message.content, calls)]
        case ui.ToolMessage():
            content = f"Error: {message.error}" if message.error else _content(message.content, path)
            return [Turn(role="tool", content=content, call_id=message.tool_call_id)]
    return []


def _content(content: str | Sequence[object], path: Path) -> Json:
    parts: list[Json] = []
    for nth, part in enumerate([ui.TextPart(text=content)] if isinstance(content, str) else content):
        type = "image" if isinstance(part, ui.ImagePart) else "file"
        match part:
            case ui.TextPart():
                parts.append(part.text)
            case ui.ImagePart(source=ui.DataSource() as data) | ui.DocumentPart(source=ui.DataSource() as data):
                parts.append(
                    client_messages.attachment(type, f"data:{data.mime_type};base64,{data.value}", None, (*path, nth))
                )
            case ui.ImagePart(source=ui.UrlSource(value=url)) | ui.DocumentPart(source=ui.UrlSource(value=url)):
                parts.append(client_messages.attachment(type, url, None, (*path, nth)))
            case _:
                raise bad_request(Flaw.at((*path, nth), "Give text, or an image or a document as data or a URL."))
    return client_messages.content_of(parts)


async def _resume(
    ctx: RequestContext, target: Agent | Team, thread: str, entries: Sequence[ui.ResumeEntry]
) -> tuple[str, set[str]]:
    """Cast the votes in `resume`, and return the run and its reviews that are now closed. All are validated first."""
    ctx.require("reviewer")
    if len(entries) > _MAX_RESUMED:
        raise bad_request(Flaw.at(("resume",), f"Send at most {_MAX_RESUMED}."))
    queries = (GetReview(workspace=ctx.workspace, id=checked_id("review", it.interrupt_id)) for it in entries)
    reviews = [await ask(ctx, query) for query in queries]
    run = await run_reader.replay(ctx, reviews[0].run, until=1)
    if (run.start.target, run.start.thread) != (target.name, thread) or any(it.run != run.id for it in reviews):
        raise bad_request(Flaw.at(("resume",), f"Answer the interrupts of one run of {target.name}, in this thread."))
    ballots = [_ballot(entry, reviews[nth], ("resume", nth, "payload")) for nth, entry in enumerate(entries)]
    return run.id, {it.id for it, ballot in zip(reviews, ballots, strict=True) if await _is_closed_by(ctx, it, ballot)}


def _ballot(entry: ui.ResumeEntry, review: Review, path: Path) -> Ballot | None:
    """Convert a `resume` entry to a ballot. Only an explicit yes approves, and an unknown key is refused."""
    vote: dict[Json, Json]
    match payload := False if entry.status == "cancelled" else entry.payload:
        case None:
            return None
        case bool():
            vote = {"decision": "approve" if payload else "reject"}
        case {"decision": _}:
            vote = payload
        case {"approved": True, "editedArgs": value, **rest}:
            vote = {**rest, "decision": "modify", "value": value}
        case {"approved": bool(approved), **rest}:
            vote = {**rest, "decision": "approve" if approved else "reject"}
        case _ if review.kind == "question":
            vote = {"decision": "modify", "value": payload}
        case _:
            raise bad_request(Flaw.at(path, f"Give a `decision`, one of: {', '.join(review.options)}."))
    try:
        return Ballot.model_validate(vote)
    except ValidationError as error:
        raise bad_request(*(flaw.under(*path) for flaw in explain(error.errors(), Ballot))) from None


async def _is_closed_by(ctx: RequestContext, review: Review, ballot: Ballot | None) -> bool:
    """Vote, and return whether the review is closed. A repeated or late vote changes nothing and is no error."""
    try:
        return (await cast_vote(ctx, review.id, ballot) if ballot else review).status != "pending"
    except Refused as refused:
        if refused.code not in (*_CLOSED, "already_voted"):
            raise
        return refused.code in _CLOSED


async def _events(ctx: RequestContext, follower: RunFollower, asked: ui.RunAgentInput, closed: set[str]) -> Feed:
    run, thread = follower.run, asked.thread_id
    writer = EventWriter(run, asked.messages, [entry.interrupt_id for entry in asked.resume or ()])
    version, metadata = ui.PROTOCOL_VERSION, {"run": run.id}
    yield _encoded(
        [ui.RunStartedEvent(thread_id=thread, run_id=asked.run_id, protocol_version=version, metadata=metadata)]
    )
    async with follower.updates(live_text=True) as updates:
        async for update in updates:
            is_interrupted = run.progress.status == "waiting" and not closed & run.progress.reviews
            if update is None and (is_interrupted or is_paused_by_bug(run)):
                break
            yield b"" if update is None else _encoded(writer.events(update))
    last = ui.RunFinishedEvent(thread_id=thread, run_id=asked.run_id, usage=_usage(run))
    await run_starts.mark_answered(ctx, run)
    match run.progress.status:
        case "failed" | "paused":
            failure = failure_of(run).problem
            yield _encoded(
                [*writer.closing(), ui.RunErrorEvent(message=failure.detail, code=failure.code, usage=last.usage)]
            )
            return
        case "succeeded":
            last.result, last.outcome = run.output, ui.RunFinishedSuccessOutcome()
        case "cancelled":
            last.outcome = ui.RunFinishedCancelledOutcome()
        case _:
            reviews = await with_current_votes(ctx, tuple(pending_reviews(run)))
            last.outcome = ui.RunFinishedInterruptOutcome(interrupts=[*map(writer.interrupt, reviews)])
    yield _encoded([*writer.closing(), last])


def _usage(run: RunState) -> list[ui.TokenUsage] | None:
    """The run's token usage, reported only at its end so that a client that sums it counts nothing twice."""
    spent = run.end.spent if run.end else ()
    return [
        ui.TokenUsage(model=it.model, input_tokens=it.input_tokens, output_tokens=it.output_tokens) for it in spent
    ] or None


def _encoded(events: Iterable[ui.BaseEvent]) -> bytes:
    return "".join(map(_ENCODER.encode, events)).encode()
