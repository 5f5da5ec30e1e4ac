"""HTTP functions that the protocols share: parsing a body, noticing a disconnect, and server-sent events."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive

from roundel_contracts.base import Json
from roundel_contracts.problems import Flaw, Refused
from roundel_core.error_messages import explain, invalid
from roundel_values.digits import decode, encode

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


def require_method(request: Request, method: str) -> None:
    if request.method != method:
        raise Refused(405, "method_not_allowed", f"Use {method} here.")


def no_route(request: Request) -> Refused:
    return Refused(404, "route_not_found", f"There is no route {request.method} {request.scope['path'][:200]}.")


def bad_request(*flaws: Flaw) -> Refused:
    problem = invalid("invalid_request", flaws).problem
    return Refused(400, problem.code, problem.detail, problem.errors)


async def body_of(request: Request, model: type[M]) -> M:
    """Validate a POST's body as `model`. `AuthMiddleware` has already checked that it is JSON."""
    require_method(request, "POST")
    if not isinstance(value := decode(await request.body() or b"null"), dict):
        raise bad_request(Flaw.at((), "Send a JSON object."))
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise bad_request(*explain(error.errors(), None)) from None


def with_body(body: bytes, receive: Receive) -> Receive:
    """A `receive` that gives an inner ASGI app a body which has already been read."""
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return waiting.pop() if waiting else await receive()

    return receive_again


async def while_connected(request: Request, work: Awaitable[T]) -> T:
    """Await `work`, and cancel it if the client disconnects. The request's body must have been read."""
    working, gone = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((working, gone), return_when=asyncio.FIRST_COMPLETED)
        if gone.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        gone.cancel()
        await asyncio.gather(working, gone, return_exceptions=True)


def json_response(value: Json) -> Response:
    return Response(encode(value, lead=b""), media_type="application/json")


def event(value: Json) -> bytes:
    return b"data: %b\n\n" % encode(value, lead=b"")
