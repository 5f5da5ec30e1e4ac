"""Sends one request to a model's server, and reads its events. Every failure becomes a `ModelError`."""

import asyncio
import json
import os
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from typing import cast

import httpx2

from roundel_contracts.base import Json
from roundel_models.errors import ErrorClass, ModelError
from roundel_models.provider import OnText, Reply
from roundel_models.wire.access import EndpointAccess
from roundel_models.wire.clients import Encode, SdkClient, is_closed_connection, is_event_stream, stall_timeout
from roundel_models.wire.errors import WireError, classify_error, retry_after
from roundel_models.wire.reply import MAX_REPLY_CHARS, ReplyBuilder
from roundel_values.digits import number
from roundel_values.json_values import clean_text, shorten
from roundel_values.scrubber import Scrubber

_Events = AsyncGenerator[httpx2.ServerSentEvent, None]

_MAX_EVENT_BYTES = 2 * MAX_REPLY_CHARS
_MESSAGE_CHARS = 1000
_LINGER_SECONDS = 0.25
_STALE_CONNECTIONS, _STALE_SECONDS = 3, 1.0
_CLOUD_SECRETS = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AZURE_CLIENT_SECRET")
"""More variables to mask in errors. AWS quotes the whole request, with its session token, when a signature is wrong."""
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
_decode = json.JSONDecoder(parse_float=number).decode
"""A JSON decoder that keeps an amount's digits. Some servers send a call's arguments as an object in the event."""


class ModelEndpoint:
    def __init__(
        self, access: EndpointAccess, path: str, silence: float, sdk: Callable[[EndpointAccess, str, float], SdkClient]
    ) -> None:
        self._client, self._silence = sdk(access, path, silence), silence
        self._has_answered = False
        url = self._client.url
        self._url = f"{url.scheme}://{url.netloc.decode()}{url.path.rstrip('/')}{path}"
        self._scrubber = Scrubber([access.key, url.password, *map(os.environ.get, _CLOUD_SECRETS)])

    async def ask(self, body: Json, answer: ReplyBuilder, on_text: OnText) -> Reply:
        began = False
        try:
            async with aclosing(await self._post(body, answer.prompt.transcript.encode)) as response:
                if not is_event_stream(response):
                    raise await self._response_error(response)
                began = True
                await self._read(response, answer, on_text)
            return _reply(answer)
        except WireError as caught:
            wire_error = caught
        except self._client.broken as error:
            wire_error = self._connection_error(error, began)
            began = began or wire_error.kind is ErrorClass.TIMEOUT
        # Raised out here, it has no context, which could show the key in a traceback.
        what = shorten(clean_text(self._scrubber.text(wire_error.what)), _MESSAGE_CHARS)
        raise ModelError(
            wire_error.kind,
            what,
            advice=wire_error.advice,
            retry_after=wire_error.wait,
            usage=answer.usage,
            began=began,
        )

    async def _post(self, body: Json, encode: Encode) -> httpx2.Response:
        """Send a request, and send it again if it met a kept connection that the server had just closed.

        llama.cpp closes its connection after each stream without saying so, and proxies close idle ones. Such a
        request fails at once. Each attempt uses up one connection.
        """
        started = time.monotonic()
        for _ in range(_STALE_CONNECTIONS * self._has_answered):
            try:
                return await self._client.post(body, encode)
            except self._client.broken as error:
                if not is_closed_connection(error) or time.monotonic() - started > _STALE_SECONDS:
                    raise
        response = await self._client.post(body, encode)
        self._has_answered = True
        return response

    def _connection_error(self, error: Exception, began: bool) -> WireError:
        cause = error.__cause__ if isinstance(error.__cause__, httpx2.HTTPError) else error
        if isinstance(cause, httpx2.ReadTimeout):
            return WireError(ErrorClass.TIMEOUT, f"{self._url} sent nothing for {self._silence:g} s.")
        kind, verb = (ErrorClass.SERVICE, "broke off") if began else (ErrorClass.UNREACHABLE, "did not answer")
        return WireError(kind, f"{self._url} {verb} ({str(cause) or type(cause).__name__}).")

    async def _response_error(self, response: httpx2.Response) -> WireError:
        await response.aread()
        body: Json = response.text
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
        if not response.is_success:
            return classify_error(body, response.status_code, retry_after(response.headers))
        if isinstance(body, dict) and body.get("error"):
            return classify_error(body)
        kind = response.headers.get("content-type", "no content type")
        return WireError(ErrorClass.NOT_FOUND, f"{self._url} answered with {kind}, and not with a stream of events.")

    async def _read(self, response: httpx2.Response, answer: ReplyBuilder, on_text: OnText) -> None:
        async with aclosing(cast(_Events, aiter(httpx2.EventSource(response, _MAX_EVENT_BYTES)))) as events:
            try:
                async with stall_timeout(response, self._silence):
                    async for event in events:
                        if piece := _take(answer, event):
                            on_text(piece)
                        if answer.ended:
                            await _drain(events)
                            return
            except self._client.broken:
                if answer.stop is None:  # Otherwise the answer is whole, and at most its usage is lost.
                    raise


async def _drain(events: _Events) -> None:
    """Read a response to its end, briefly, since only then is its connection reused."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_LINGER_SECONDS):
            async for _ in events:
                pass


def _take(answer: ReplyBuilder, event: httpx2.ServerSentEvent) -> str:
    if event.data == "[DONE]":
        answer.ended = True
        return ""
    try:
        data = _decode(event.data or "{}")
        if data.get("error") or "error" in (event.event, data.get("type")):
            raise classify_error(data)
        return answer.take(data)
    except _MALFORMED:
        raise WireError(
            ErrorClass.SERVICE, f"The model's server sent an event that makes no sense: {event.data}"
        ) from None


def _reply(answer: ReplyBuilder) -> Reply:
    if answer.stop is None:
        raise WireError(ErrorClass.SERVICE, "The stream ended before the answer did.")
    try:
        return answer.reply()
    except _MALFORMED as error:
        raise WireError(
            ErrorClass.SERVICE, f"The model's server sent an answer that makes no sense: {error!r}"
        ) from None


def with_options(body: dict[str, Json], options: dict[str, Json]) -> dict[str, Json]:
    """Merge a model's `options` into a request's body. Null removes a key.

    Objects are merged and lists are joined, so that setting `text.verbosity` does not drop the schema.
    """
    merged = dict(body)
    for key, value in options.items():
        own = body.get(key)
        if isinstance(own, dict) and isinstance(value, dict):
            value = own | value
        elif isinstance(own, list) and isinstance(value, list):
            value = own + [item for item in value if item not in own]
        merged[key] = value
    return {key: value for key, value in merged.items() if value is not None} | {"stream": True}
