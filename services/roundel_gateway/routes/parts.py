"""What the routes are made of: the visit, common parameters, and replies."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar

from fastapi import Depends, Header, Query, Request, Response

from roundel_contracts import ids
from roundel_contracts.access import Role
from roundel_contracts.base import NAME_PATTERN, Contract, with_hint
from roundel_contracts.problems import Flaw
from roundel_contracts.requests import Request as BusRequest
from roundel_contracts.views import RunView
from roundel_core.error_messages import invalid, not_found, unknown, unknown_type
from roundel_gateway import run_replies
from roundel_gateway.numbers import keep_digits
from roundel_gateway.visits import Visit
from roundel_store.log import LAST_POSITION, LAST_SEQ

R = TypeVar("R", bound=Contract)

PATIENCE_SECONDS = 2
"""How long a request waits for a service that is not listening, as while a shard moves."""


@dataclass(frozen=True)
class Needs:
    """The least role of a route, which the OpenAPI document gives as `x-role`."""

    role: Role | Literal["admin-key"]

    async def __call__(self, request: Request) -> Visit:
        visit: Visit = request.scope["visit"]
        if self.role == "admin-key":
            visit.require_admin_key()
        else:
            visit.require(self.role)
        if request.scope["query_string"]:
            _refuse_unknown_parameters(request)
        await keep_digits(request)
        return visit


def _refuse_unknown_parameters(request: Request) -> None:
    """A misspelt filter would otherwise give everything, and look like an answer."""
    known = [parameter.alias for parameter in request.scope["route"].dependant.query_params]
    prefixes = ("_", *(name.removesuffix("KEY") for name in known if name.endswith(".KEY")))
    if strays := [name for name in request.query_params if name not in known and not name.startswith(prefixes)]:
        raise invalid("invalid_request", [Flaw.at((name,), unknown("parameter", name, known)) for name in strays])


Viewer = Annotated[Visit, Depends(Needs("viewer"))]
Reviewer = Annotated[Visit, Depends(Needs("reviewer"))]
Member = Annotated[Visit, Depends(Needs("member"))]
Admin = Annotated[Visit, Depends(Needs("admin"))]
AdminKey = Annotated[Visit, Depends(Needs("admin-key"))]

GIVE_A_CURSOR = "Give the `next` of the page before."
_CURSOR = with_hint(r"^[A-Za-z0-9_:-]{0,80}$", GIVE_A_CURSOR)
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


def named(kind: str, name: str) -> str:
    """A name from a path. One that could not exist is not found, and so never reaches a subject or a query."""
    if not re.fullmatch(_SHAPES.get(kind, NAME_PATTERN), name):
        raise not_found(kind, name)
    return name


def types_of(patterns: str | None) -> list[str] | None:
    wanted = [each for each in (patterns or "").split(",") if each]
    if strays := [Flaw.at(("type",), message) for each in wanted if (message := unknown_type(each))]:
        raise invalid("invalid_request", strays)
    return wanted or None


async def ask(visit: Visit, request: BusRequest[R]) -> R:
    return await visit.runtime.asker.ask(request, patience=PATIENCE_SECONDS)


def reply(content: Contract, status: int = 200) -> Response:
    """Serialised once, by the contract itself."""
    if isinstance(content, RunView) and run_replies.is_large(content):
        return run_replies.LargeRunResponse(content, status)
    return Response(content.to_bytes(), status, media_type="application/json")
