"""Prompts, threads and their messages, and the configured models."""

import asyncio
import re
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic_core import to_json

from roundel_contracts.base import NAME_PATTERN, Json
from roundel_contracts.conversation import Message, Prompt
from roundel_contracts.events.run import ModelRequested
from roundel_contracts.ids import thread_key
from roundel_contracts.models import ModelView
from roundel_contracts.problems import Refused
from roundel_contracts.requests import ListModels, ListThreads
from roundel_contracts.search import ThreadSummary
from roundel_contracts.views import THREAD_PATTERN, Page, ThreadMessage
from roundel_core.agent.conversation import Author
from roundel_core.effects.model import durable_prompt, prompt, sees_history
from roundel_core.error_messages import not_found
from roundel_core.timeline.threads import with_authors
from roundel_gateway import run_reader
from roundel_gateway.dependencies import After, Limit, Viewer, ask, checked_id, reply
from roundel_models.attachments import has_attachments
from roundel_models.configured_model import load_provider
from roundel_models.errors import ModelError
from roundel_store.log import LAST_SEQ

router = APIRouter(prefix="/v1", tags=["conversations"])

_CURSOR_STRIDE = 10**7
"""A message cursor is the run's index in its thread times this number, plus the message's index in the run."""
_PAGE_CHARS = 8 * 1024 * 1024


class _IncompletePrompt(Prompt):
    incomplete: str


@router.get("/runs/{id}/prompts/{seq}", response_model=dict[str, Json])
async def get_prompt(
    ctx: Viewer,
    id: str,
    seq: int,
    neutral: Annotated[bool, Query(description="In Roundel's own form, which is the same for all providers.")] = False,
) -> Response:
    """Get the exact request body that the provider was sent for a `model.requested` event.

    If earlier turns have been erased since, only the neutral form is available, and its `incomplete` says so.
    """
    await run_reader.head_of(ctx, checked_id("run", id))
    log = ctx.runtime.log
    found = await log.read_each([(id, seq)]) if 0 < seq <= LAST_SEQ else []
    if not found or found[0].type != ModelRequested.TYPE:
        raise Refused(404, "prompt_not_found", "That event is not a model.requested. The timeline shows which are.")
    run = await run_reader.replay_with_history(ctx, id, seq)
    if (step := run.steps[found[0].step]).model_call:  # Only its framework knows the body.
        return reply(durable_prompt(run, step))
    given = prompt(step)
    gone = sees_history(step) and await run_reader.missing_history_reason(ctx, run.history, run.created_at)
    if neutral:
        return reply(_IncompletePrompt(**dict(given), incomplete=gone) if gone else given)
    if gone:
        raise Refused(409, "prompt_incomplete", f"What was sent can no longer be rebuilt. {gone}")
    try:
        provider = await asyncio.to_thread(load_provider, given.settings.provider)
    except KeyError:
        detail = f"The gateway lacks the provider {given.settings.provider}. Install it there, or add ?neutral=true."
        raise Refused(409, "provider_missing", detail) from None
    if has_attachments(given):
        given = await ctx.runtime.attachments.load_prompt(ctx.workspace, given)
    try:
        return Response(to_json(provider.request(given)), media_type="application/json")
    except ModelError as error:
        raise Refused(409, error.failure.code, f"This request was never sent. {error}") from None


@router.get("/threads", response_model=Page[ThreadSummary])
async def list_threads(
    ctx: Viewer,
    target: Annotated[str | None, Query(pattern=NAME_PATTERN, description="Only its runs count.")] = None,
    limit: Limit = 100,
    after: After = 0,
) -> Response:
    """List threads, the one with the newest run first."""
    return reply(await ask(ctx, ListThreads(workspace=ctx.workspace, target=target, limit=limit, after=after)))


@router.get("/threads/{id:path}/messages", response_model=Page[ThreadMessage])
async def get_thread_messages(ctx: Viewer, id: str, limit: Limit = 100, after: After = 0) -> Response:
    """List a thread's messages, oldest first."""
    series = thread_key(ctx.workspace, id) if re.fullmatch(THREAD_PATTERN, id) else b""
    start, given = divmod(after, _CURSOR_STRIDE)
    runs = await ctx.runtime.log.series(series, limit + 1, min(start, LAST_SEQ))
    if not runs and not after:
        raise not_found("thread", id)
    items: list[ThreadMessage] = []
    size = 0
    for nth, stream, _ in runs:
        try:
            messages = with_authors(await run_reader.replay(ctx, stream))
        except run_reader.RunErased:
            continue
        for index, (message, author) in enumerate(messages):
            if len(items) == limit or size > _PAGE_CHARS:
                return reply(Page[ThreadMessage](items=tuple(items), next=str(nth * _CURSOR_STRIDE + index)))
            if nth > start or index >= given:
                items.append(_as_listed(message, author, stream))
                size += len(message.text)
    next = str((runs[-1].nth + 1) * _CURSOR_STRIDE) if len(runs) > limit else None
    return reply(Page[ThreadMessage](items=tuple(items), next=next))


def _as_listed(message: Message, author: Author, run: str) -> ThreadMessage:
    fields = dict(message)
    images = (*fields.get("images", ()), *(it.url for it in fields.get("attachments", ()) if it.form == "image"))
    return ThreadMessage(**fields | {"images": images}, **author._asdict(), run=run)


@router.get("/models", response_model=Page[ModelView])
async def list_models(ctx: Viewer, limit: Limit = 1000, after: After = 0) -> Response:
    """List the configured models, each with its context window, prices, abilities, health and circuit breaker."""
    models = (await ask(ctx, ListModels())).items
    next = str(after + limit) if after + limit < len(models) else None
    return reply(Page[ModelView](items=models[after : after + limit], next=next))
