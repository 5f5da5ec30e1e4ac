"""The official SDKs, asked for the raw response: a model object for each chunk would cost more than all the rest.

Each is imported only when a client is made, which takes a second that showing a request need not wait for.
"""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NamedTuple, cast

import httpx2

from roundel_models.wire.access import Access

_CONNECT_SECONDS = 10
_ERROR_BYTES = 64 * 1024
_NO_KEY = "none"
"""A key is always given, or an SDK would look for one by itself."""


class Client(NamedTuple):
    post: Callable[[bytes], Awaitable[httpx2.Response]]
    """Sends a body. The response, of whatever status, is the caller's to close."""
    broken: tuple[type[Exception], ...]
    """What sending and reading raise when the connection fails. The SDKs give httpx2's error as the cause."""


def openai_client(access: Access, path: str, silence_seconds: float) -> Client:
    import openai

    client = openai.AsyncOpenAI(**_arguments(access, silence_seconds, openai.DefaultAsyncHttpxClient))
    ambient = ["OpenAI-Organization", "OpenAI-Project", *_headers_in("OPENAI_CUSTOM_HEADERS")]
    return _client(openai, client, path, access, ambient)


def anthropic_client(access: Access, path: str, silence_seconds: float) -> Client:
    import anthropic

    arguments = _arguments(access, silence_seconds, anthropic.DefaultAsyncHttpxClient)
    client = anthropic.AsyncAnthropic(**arguments, open_telemetry=False)
    return _client(anthropic, client, path, access, _headers_in("ANTHROPIC_CUSTOM_HEADERS"))


def _arguments(access: Access, silence_seconds: float, http: Callable[..., httpx2.AsyncClient]) -> dict[str, Any]:
    return {
        "base_url": access.url,
        "api_key": access.key or _NO_KEY,
        "max_retries": 0,
        "timeout": httpx2.Timeout(silence_seconds, connect=_CONNECT_SECONDS),
        "http_client": http(follow_redirects=False, event_hooks={"response": [_bound_error]}),
    }


def _headers_in(variable: str) -> list[str]:
    return [line.partition(":")[0].strip() for line in os.environ.get(variable, "").split("\n") if ":" in line]


def _client(sdk: Any, client: Any, path: str, access: Access, ambient: list[str]) -> Client:
    headers = dict.fromkeys([] if access.ambient else ambient, sdk.omit)
    headers |= {"Authorization": f"Bearer {access.key or _NO_KEY}", "Content-Type": "application/json"}

    async def post(body: bytes) -> httpx2.Response:
        try:
            options = {"headers": headers}
            response = await client.post(path, cast_to=httpx2.Response, content=body, options=options, stream=True)
        except sdk.APIStatusError as error:
            response = error.response
        return cast(httpx2.Response, response)

    return Client(post, (sdk.APIConnectionError, httpx2.HTTPError, OSError))


def is_event_stream(response: httpx2.Response) -> bool:
    kind = response.headers.get("content-type", "").partition(";")[0]
    return response.is_success and kind.strip().lower() == "text/event-stream"


async def _bound_error(response: httpx2.Response) -> None:
    """The SDKs read all of an error's body, however long."""
    if not is_event_stream(response) and isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _Start(response.stream)


class _Start(httpx2.AsyncByteStream):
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
