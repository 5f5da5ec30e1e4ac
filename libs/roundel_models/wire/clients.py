"""The official SDKs, asked for the raw response: a model object for each chunk would cost more than all the rest.

Each is imported only when a client is made, which takes a second that showing a request need not wait for.
They send through aiohttp, which reads a stream in half the processor time that their usual transport takes.
"""

import asyncio
import os
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, NamedTuple, cast

import httpx2

from roundel_contracts.base import Json
from roundel_models.wire.access import EndpointAccess

_CONNECT_SECONDS = 10
_ERROR_BYTES = 64 * 1024
_NO_KEY = "none"
"""A placeholder key, without which an SDK would look for a key by itself."""

Encode = Callable[[Json], list[bytes]]
"""A function that encodes a body as JSON, in parts."""


class SdkClient(NamedTuple):
    url: httpx2.URL
    """The server's base URL."""
    post: Callable[[Json, Encode], Awaitable[httpx2.Response]]
    """Sends a body. The caller must close the response, whatever its status."""
    broken: tuple[type[Exception], ...]
    """The exceptions of a failed connection. The SDKs give httpx2's error as the cause."""


def openai_client(access: EndpointAccess, path: str, silence_seconds: float) -> SdkClient:
    import openai

    arguments = transport(openai, silence_seconds)
    client = openai.AsyncOpenAI(base_url=access.url, api_key=access.key or _NO_KEY, **arguments)
    return _with_key(openai, client, path, access)


def anthropic_client(access: EndpointAccess, path: str, silence_seconds: float) -> SdkClient:
    import anthropic

    arguments = transport(anthropic, silence_seconds)
    client = anthropic.AsyncAnthropic(
        base_url=access.url, api_key=access.key or _NO_KEY, open_telemetry=False, **arguments
    )
    return _with_key(anthropic, client, path, access)


def transport(sdk: Any, silence_seconds: float) -> dict[str, Any]:
    """The arguments that every client of an SDK is given."""
    hooks = {"request": [_drop_userinfo], "response": [_bound_error]}
    return {
        "max_retries": 0,
        "timeout": httpx2.Timeout(silence_seconds, connect=_CONNECT_SECONDS),
        "http_client": sdk.DefaultAioHttpClient(follow_redirects=False, event_hooks=hooks),
    }


def ambient_headers(sdk: Any) -> dict[str, Any]:
    """Leaves out the headers that an SDK takes from the environment, which are meant for its maker's own server."""
    lines = os.environ.get(f"{sdk.__name__.upper()}_CUSTOM_HEADERS", "").split("\n")
    custom = [line.partition(":")[0].strip() for line in lines if ":" in line]
    return dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *custom], sdk.omit)


def _with_key(sdk: Any, client: Any, path: str, access: EndpointAccess) -> SdkClient:
    headers = {} if access.ambient else ambient_headers(sdk)
    headers |= {"Authorization": f"Bearer {access.key or _NO_KEY}"}
    return client_of(sdk, client, path, headers)


def client_of(sdk: Any, client: Any, path: str, headers: dict[str, Any], *, rewrites: bool = False) -> SdkClient:
    """Wrap an SDK's client. An SDK that `rewrites` a body for its cloud must also encode it."""
    import aiohttp

    closer = _Closer(client.close)

    async def post(body: Json, encode: Encode) -> httpx2.Response:
        closer.arm()
        try:
            carried = {"body": body, "options": {"headers": headers}} if rewrites else _content(encode(body), headers)
            response = await client.post(path, cast_to=httpx2.Response, stream=True, **carried)
        except sdk.APIStatusError as error:
            response = error.response
        return cast(httpx2.Response, response)

    unmapped = aiohttp.ClientError, aiohttp.http.HttpProcessingError
    return SdkClient(client.base_url, post, (sdk.APIConnectionError, httpx2.HTTPError, OSError, *unmapped))


def _content(parts: list[bytes], headers: dict[str, Any]) -> dict[str, Any]:
    """The arguments of an SDK's `post` that send these parts one after another."""

    async def one_by_one() -> AsyncIterator[bytes]:
        for part in parts:
            yield part

    about = {"Content-Type": "application/json", "Content-Length": str(sum(map(len, parts)))}
    return {"content": parts[0] if len(parts) == 1 else one_by_one(), "options": {"headers": headers | about}}


class _Closer:
    """Closes a client once nothing refers to this, or the event loop ends. Providers are never told to close."""

    def __init__(self, close: Callable[[], Awaitable[None]]) -> None:
        self._close = close
        self._task: asyncio.Task[None] | None = None

    def arm(self) -> None:
        if self._task is None:
            task = self._task = asyncio.create_task(_when_cancelled(self._close))
            dropped = weakref.finalize(self, lambda: task.get_loop().call_soon_threadsafe(task.cancel))
            dropped.atexit = False
            task.add_done_callback(lambda _: dropped.detach())


async def _when_cancelled(close: Callable[[], Awaitable[None]]) -> None:
    try:
        await asyncio.Future()
    finally:
        await close()


def is_closed_connection(error: BaseException | None) -> bool:
    """True if a request failed because the server closed a connection that had been open."""
    import aiohttp

    while error and not isinstance(error, aiohttp.ClientError):
        error = error.__cause__
    closed = aiohttp.ServerDisconnectedError | aiohttp.ClientOSError | aiohttp.ClientConnectionResetError
    return isinstance(error, closed) and not isinstance(error, aiohttp.ClientConnectorError)


def is_event_stream(response: httpx2.Response) -> bool:
    kind = response.headers.get("content-type", "").partition(";")[0]
    return response.is_success and kind.strip().lower() in ("text/event-stream", "application/vnd.amazon.eventstream")


@asynccontextmanager
async def stall_timeout(response: httpx2.Response, silence_seconds: float) -> AsyncIterator[None]:
    """Raises `ReadTimeout` if a whole such period brings no byte. After a malformed chunk, aiohttp waits for ever."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def look(before: int) -> None:
        nonlocal timer
        if response.num_bytes_downloaded == before:
            deadline.reschedule(0)
        else:
            timer = loop.call_later(silence_seconds, look, response.num_bytes_downloaded)

    timer = loop.call_later(silence_seconds, look, 0)
    try:
        async with asyncio.timeout(None) as deadline:
            yield
    except TimeoutError:
        raise httpx2.ReadTimeout("The stream has stalled.") from None
    finally:
        timer.cancel()


async def _drop_userinfo(request: httpx2.Request) -> None:
    """Remove credentials from a URL. They are in a header by now, and aiohttp refuses to have both."""
    if request.url.userinfo:
        request.url = request.url.copy_with(userinfo=b"")


async def _bound_error(response: httpx2.Response) -> None:
    """Truncate an error's body, which the SDKs would read however long it is."""
    if not is_event_stream(response) and isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _TruncatedStream(response.stream)


class _TruncatedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            yield chunk
            if (size := size + len(chunk)) > _ERROR_BYTES:
                return

    async def aclose(self) -> None:
        await self._stream.aclose()
