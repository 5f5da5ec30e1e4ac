"""What every route uses: dependencies for roles, common parameters, requests to services, and responses."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar

from fastapi import Depends, Header, Query, Request, Response
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from roundel_contracts import ids
from roundel_contracts.access import Role
from roundel_contracts.base import NAME_PATTERN, Contract, with_hint
from roundel_contracts.ids import SHORT_RUN_ID
from roundel_contracts.problems import Flaw, Refused
from roundel_contracts.requests import CompleteRunId
from roundel_contracts.requests import Request as BusRequest
from roundel_contracts.views import RunView
from roundel_core.error_messages import invalid, not_found, unknown, unknown_type
from roundel_core.packed import Packed
from roundel_gateway.access.viewer_masks import mask_for_parts
from roundel_gateway.context import RequestContext
from roundel_store.log import LAST_POSITION, LAST_SEQ, SLICE_EVENTS
from roundel_values.digits import TAB, NumberMarkers, decode
from roundel_values.pieces import HUGE_BYTES

R = TypeVar("R", bound=Contract)

NO_LISTENER_SECONDS = 2
"""How long a request waits for a service that is not listening, for example while a shard moves."""


_LISTS = ("steps", "handoffs", "reviews")


@dataclass(frozen=True)
class RequireRole:
    """A dependency that requires a minimum role and returns the request's context. OpenAPI shows it as `x-role`."""

    role: Role | Literal["admin-key"]

    async def __call__(self, request: Request) -> RequestContext:
        ctx: RequestContext = request.scope["context"]
        if self.role == "admin-key":
            ctx.require_admin_key()
        else:
            ctx.require(self.role)
        if request.scope["query_string"]:
            _refuse_unknown_parameters(request)
        await _keep_digits(request)
        return ctx


def _refuse_unknown_parameters(request: Request) -> None:
    """Refuse unknown query parameters. A misspelt filter would otherwise return everything and look correct."""
    known = [parameter.alias for parameter in request.scope["route"].dependant.query_params]
    prefixes = ("_", *(name.removesuffix("KEY") for name in known if name.endswith(".KEY")))
    if strays := [name for name in request.query_params if name not in known and not name.startswith(prefixes)]:
        raise invalid("invalid_request", [Flaw.at((name,), unknown("parameter", name, known)) for name in strays])


Viewer = Annotated[RequestContext, Depends(RequireRole("viewer"))]
Reviewer = Annotated[RequestContext, Depends(RequireRole("reviewer"))]
Member = Annotated[RequestContext, Depends(RequireRole("member"))]
Admin = Annotated[RequestContext, Depends(RequireRole("admin"))]
AdminKey = Annotated[RequestContext, Depends(RequireRole("admin-key"))]

BAD_CURSOR_MESSAGE = "Give the `next` of the page before."
_CURSOR = with_hint(r"^[A-Za-z0-9_:-]{0,80}$", BAD_CURSOR_MESSAGE)
_TYPES = with_hint(r"^[a-z_.*,]{1,500}$", "Give types or globs, with only commas between, such as review.*,run.failed")

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items to give. A page may be shorter.")]
EventLimit = Annotated[int, Query(ge=1, le=10_000, description="The most items to give. A page may be shorter.")]
After = Annotated[int, Query(ge=0, le=LAST_POSITION, description="The `next` of the page before.")]
AfterSeq = Annotated[int, Query(ge=0, le=LAST_SEQ, description="Begin after this `seq`.")]
AfterName = Annotated[str, Query(pattern=_CURSOR, description="The `next` of the page before.")]
Types = Annotated[
    str | None,
    Query(pattern=_TYPES, description="Event types or globs, with commas between: `review.*`."),
]

IdempotencyKey = Annotated[str | None, Header(min_length=1, max_length=1000)]

_SHAPES = {"run": ids.RUN_ID, "review": ids.REVIEW_ID, "message": ids.MESSAGE_ID}


def checked_id(kind: str, name: str) -> str:
    """Validate an id from a path. A malformed one gets 404, and so never reaches a NATS subject or a query."""
    if not re.fullmatch(_SHAPES.get(kind, NAME_PATTERN), name):
        raise not_found(kind, name)
    return name


async def resolve_run_id(ctx: RequestContext, run: str) -> str:
    """Expand a short run id to the full id. Any other value is returned unchanged."""
    if not SHORT_RUN_ID.fullmatch(run):
        return run
    found = (await ask(ctx, CompleteRunId(workspace=ctx.workspace, digits=run))).ids
    if len(found) > 1:
        raise Refused(409, "ambiguous_run", f"{run} could be {' or '.join(found)}. Give the whole id.")
    if not found:
        raise not_found("run", run)
    return found[0]


def types_of(patterns: str | None) -> list[str] | None:
    wanted = [each for each in (patterns or "").split(",") if each]
    if strays := [Flaw.at(("type",), message) for each in wanted if (message := unknown_type(each))]:
        raise invalid("invalid_request", strays)
    return wanted or None


async def ask(ctx: RequestContext, request: BusRequest[R]) -> R:
    """Send a request to another service over NATS, and return its reply."""
    return await ctx.runtime.asker.ask(request, patience=NO_LISTENER_SECONDS)


def reply(content: Contract, status: int = 200) -> Response:
    """A JSON response. The contract serialises itself, so FastAPI does not validate and encode it again."""
    if isinstance(content, RunView) and _is_large(content):
        return LargeRunResponse(content, status)
    return Response(content.to_bytes(), status, media_type="application/json")


async def _keep_digits(request: Request) -> None:
    """Restore the exact digits of the body's numbers, which FastAPI parsed as floats, before it validates them."""
    if request.scope["route"].body_field and request.headers.get("content-type") == "application/json":
        body = await request.body()
        if TAB in body and isinstance(read := await request.json(), dict):
            read.update(decode(body))


def _is_large(run: RunView) -> bool:
    shown = [*(step.input for step in run.steps), *(it for review in run.reviews for it in review.context.values())]
    return len(run.steps) > SLICE_EVENTS or Packed in map(type, shown)


class LargeRunResponse(StreamingResponse):
    """Streams a large run as JSON. Each step repeats its own input, so the whole is never held in memory."""

    def __init__(self, run: RunView, status: int) -> None:
        super().__init__((), status, media_type="application/json")
        self._run = run

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.body_iterator = _chunks(self._run, mask_for_parts(scope))
        await super().__call__(scope, receive, send)


async def _chunks(run: RunView, masked: Callable[[bytes], bytes]) -> AsyncIterator[bytes]:
    marks = NumberMarkers()
    rest = run.__pydantic_serializer__.to_json(run, exclude=set(_LISTS), context=marks)
    chunk = bytearray(masked(marks.resolve(rest))[:-1])
    for name in _LISTS:
        chunk += f',"{name}":['.encode()
        for nth, item in enumerate(getattr(run, name)):
            chunk += b"," if nth else b""
            chunk += masked(item.to_bytes())
            if len(chunk) > HUGE_BYTES:
                yield bytes(chunk)
                chunk.clear()
                await asyncio.sleep(0)
        chunk += b"]"
    yield bytes(chunk + b"}")
