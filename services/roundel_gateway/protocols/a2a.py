"""A2A 1.0 over JSON-RPC. The SDK handles the wire format. A task is a run, so there is no task store."""

import logging
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import NoReturn

import structlog
from a2a import types as a2a
from a2a.server.context import ServerCallContext
from a2a.server.events import Event as StreamEvent
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict
from starlette.requests import Request
from starlette.responses import Response

from roundel_contracts.base import Json
from roundel_contracts.events import Event
from roundel_contracts.problems import Refused
from roundel_contracts.requests import CancelRun
from roundel_contracts.reviews import Ballot
from roundel_contracts.views import NewRun
from roundel_core.error_messages import not_found
from roundel_core.kernel.run import RunState
from roundel_gateway import run_reader
from roundel_gateway.access import model_keys
from roundel_gateway.context import RequestContext
from roundel_gateway.dependencies import ask, checked_id
from roundel_gateway.protocols import a2a_tasks as tasks
from roundel_gateway.protocols import client_messages, exposed, run_starts
from roundel_gateway.protocols.follower import RunFollower, TextDelta, is_paused_by_bug, text_is_the_answer
from roundel_gateway.protocols.transport import json_response, no_route, require_method, while_connected
from roundel_gateway.routes.reviews import cast_vote
from roundel_values.digits import decode
from roundel_values.json_values import digest

_HTTP_STATUSES = (403, 429, 503)
"""The statuses that A2A reports as HTTP errors instead of JSON-RPC errors."""
_MAX_EARLIER_QUESTIONS = 20

logger = structlog.get_logger()
logging.getLogger(JsonRpcDispatcher.__module__).disabled = True  # It logs a client's mistakes as errors, with bodies.


async def serve(ctx: RequestContext, request: Request, path: str) -> Response:
    name, _, rest = path.partition("/")
    if rest == ".well-known/agent-card.json":
        require_method(request, "GET")
        scheme = "https" if request.headers.get("x-forwarded-proto", "").startswith("https") else request.url.scheme
        url = f"{scheme}://{request.url.netloc}/a2a/{name}"
        return json_response(MessageToDict(tasks.card_of(await exposed.definition(ctx, name), url)))
    if rest:
        raise no_route(request)
    require_method(request, "POST")
    await model_keys.mark(ctx)
    handler = _Handler(ctx, name, await request.body())
    response = await while_connected(request, JsonRpcDispatcher(handler).handle_requests(request))
    if handler.refused:
        raise handler.refused
    return response


class _Handler(RequestHandler):
    """Handles one A2A request."""

    def __init__(self, ctx: RequestContext, name: str, body: bytes) -> None:
        self._ctx, self._name, self._body = ctx, name, body
        self.refused: Refused | None = None
        """The error to send as an HTTP status, which the SDK's dispatcher cannot do."""

    @validate_request_params
    async def on_message_send(self, params: a2a.SendMessageRequest, context: ServerCallContext) -> a2a.Task:
        with self._as_a2a_errors():
            id = await self._accept(params)
            at_once = params.configuration.return_immediately
            return tasks.task_of(await (self._run(id) if at_once else RunFollower(self._ctx, id).until(_waits)))

    @validate_request_params
    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[StreamEvent]:
        with self._as_a2a_errors():
            stream = _stream(self._ctx, await self._accept(params), from_its_start=not params.message.task_id)
            async with aclosing(stream):
                async for event in stream:
                    yield event
                    if isinstance(event, a2a.Task | a2a.TaskStatusUpdateEvent) and _asks(event.status):
                        return

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[StreamEvent]:
        with self._as_a2a_errors():
            if (await self._run(params.id)).ended:
                raise errors.UnsupportedOperationError("The task has ended. GetTask gives it.")
            async with aclosing(_stream(self._ctx, params.id, from_its_start=False)) as stream:
                async for event in stream:
                    yield event

    @validate_request_params
    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        with self._as_a2a_errors():
            return tasks.task_of(await self._run(params.id))

    @validate_request_params
    async def on_cancel_task(self, params: a2a.CancelTaskRequest, context: ServerCallContext) -> a2a.Task:
        with self._as_a2a_errors():
            self._ctx.require("member")
            await ask(self._ctx, CancelRun(run=(await self._run(params.id)).id, caller=self._ctx.caller))
            run = await RunFollower(self._ctx, params.id).until(lambda run: run.progress.status == "waiting")
            if run.progress.status in ("succeeded", "failed"):
                raise errors.TaskNotCancelableError(f"The task has {run.progress.status}.")
            return tasks.task_of(run)

    async def on_list_tasks(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError(f"Tasks are runs, which GET /v1/runs?target={self._name} lists.")

    async def on_get_extended_agent_card(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("There is no other card.")

    async def _no_push(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def _run(self, id: str) -> RunState:
        self._ctx.require("reviewer")  # A task has no masks for viewers.
        run = await run_reader.replay(self._ctx, checked_id("run", id))
        if run.start.target != self._name:
            raise not_found("run", id)
        return run

    async def _accept(self, params: a2a.SendMessageRequest) -> str:
        """Start or answer a run with a message, and return the run's id. The message id is the idempotency key."""
        ctx, message = self._ctx, params.message
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        content = tasks.content_of(message, decode(self._body)["params"]["message"]["parts"])
        if message.task_id:
            await self._answer(await self._run(message.task_id), message, content)
            return message.task_id
        target = (await exposed.definition(ctx, self._name)).definition
        context = message.context_id or f"ctx_{digest([ctx.caller.actor, self._name, message.message_id])[:24]}"
        new = NewRun(
            target=self._name,
            input=exposed.input_from(ctx, target, content),
            metadata={"protocol": "a2a"},
            thread=client_messages.thread(context, ("message", "contextId")),
            on_busy="reject",
        )
        return (await run_starts.start_by_key(ctx, run_starts.RunRequest(new=new), message.message_id)).run

    async def _answer(self, run: RunState, message: a2a.Message, content: Json) -> None:
        """Answer the open question. A resent message is first tried on earlier ones, so it cannot answer the next."""
        if message.context_id not in ("", tasks.context_of(run)):
            raise errors.InvalidParamsError(f"The task's contextId is {tasks.context_of(run)!r}.")
        ballot, key = Ballot(decision="modify", value=content), f"a2a {message.message_id}"
        answered = [it for it in run.reviews.values() if it.kind == "question" and it.status == "decided"]
        for earlier in answered[-_MAX_EARLIER_QUESTIONS:]:
            try:
                await cast_vote(self._ctx, earlier.id, ballot, key)
                return
            except Refused as refused:
                if refused.code != "review_decided":
                    raise
        if not (question := tasks.question_of(run)):
            raise errors.UnsupportedOperationError("The task has no open question, and no message decides a review.")
        await cast_vote(self._ctx, question.id, ballot, key)
        await RunFollower(self._ctx, run.id).until(lambda run: question.id not in run.progress.reviews)

    @contextmanager
    def _as_a2a_errors(self) -> Iterator[None]:
        try:
            yield
        except Refused as refused:
            self.refused = refused if refused.status in _HTTP_STATUSES else None
            raise _error_for(refused) from None
        except errors.A2AError:
            raise
        except Exception:
            logger.exception("request_failed", path=f"/a2a/{self._name}")
            raise errors.InternalError("The gateway failed. See its log.") from None


def _error_for(refused: Refused) -> errors.A2AError:
    detail = refused.problem.detail
    match refused.code:
        case "run_not_found" | "run_erased":
            return errors.TaskNotFoundError(detail)
        case "thread_busy":
            return errors.InvalidParamsError("This context has an open task. Answer or cancel it, or wait for it.")
    return (errors.InternalError if refused.status in _HTTP_STATUSES else errors.InvalidParamsError)(detail)


def _waits(run: RunState) -> bool:
    return run.progress.status == "waiting" or is_paused_by_bug(run)


def _asks(status: a2a.TaskStatus) -> bool:
    return status.state == a2a.TaskState.TASK_STATE_INPUT_REQUIRED


async def _stream(ctx: RequestContext, id: str, *, from_its_start: bool) -> AsyncGenerator[StreamEvent]:
    """Yield the task, and then its updates. Each turn of an agent replaces the previous turn's text."""
    follower = RunFollower(ctx, id)
    run, status, turn, said = follower.run, None, 0, ""

    def piece(value: Json, *, append: bool, last: bool = False) -> a2a.TaskArtifactUpdateEvent:
        return a2a.TaskArtifactUpdateEvent(
            task_id=id, context_id=tasks.context_of(run), artifact=tasks.answer(value), append=append, last_chunk=last
        )

    def change(status: a2a.TaskStatus) -> a2a.TaskStatusUpdateEvent:
        return a2a.TaskStatusUpdateEvent(task_id=id, context_id=tasks.context_of(run), status=status)

    async with follower.updates(live_text=True) as updates:
        async for update in updates:
            if status is None and (update is None or (from_its_start and isinstance(update, Event))):
                status = (task := tasks.task_of(run)).status
                yield task
            elif status is not None and isinstance(update, TextDelta) and text_is_the_answer(run, update.step):
                yield piece(update.text, append=(goes_on := update.request_seq == turn and not update.replaces))
                turn, said = update.request_seq, said * goes_on + update.text
            elif status is not None and update is None and (now := tasks.status_of(run)) != status:
                yield change(status := now)
    if status is None:
        yield tasks.task_of(run)
    elif run.progress.status == "succeeded" and run.output is not None:
        is_said = bool(said) and said == run.output
        yield piece("" if is_said else run.output, append=is_said, last=True)
    yield change(tasks.status_of(run))
