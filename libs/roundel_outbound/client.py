"""Makes one HTTP request, with a timeout and a size limit. The address guard checks it and each of its redirects."""

import asyncio
import os
import ssl
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass
from functools import lru_cache

import httpx2

from roundel_outbound.addresses import AddressGuard, HostUnreachable, UrlForbidden

MAX_REDIRECTS = 5

_MAX_ADDRESSES = 4
_CONNECT_SECONDS = 10
_MANAGED_HEADERS = ("host", "content-length", "transfer-encoding", "accept-encoding", "connection")
# Any other header may be a credential, whatever its name.
_CROSS_ORIGIN_HEADERS = (*_MANAGED_HEADERS, "accept", "accept-language", "content-type", "range", "user-agent")


class ResponseError(Exception):
    """A request was sent, and may have had its effect, but no usable answer came."""


@dataclass(frozen=True)
class FetchResult:
    status: int
    url: str
    """The final URL, after redirects."""
    headers: Mapping[str, str]
    charset: str | None
    body: bytes
    cut: bool
    """True if the body was truncated at `max_bytes`."""


def destination_of(given: str | httpx2.URL) -> tuple[str, int]:
    """A URL's host and port. Raises `UrlForbidden` unless it is a valid HTTP or HTTPS URL."""
    try:
        url = httpx2.URL(given)
        port = url.port if url.port is not None else 443 if url.scheme == "https" else 80
        if url.scheme not in ("http", "https") or not url.host or "%" in url.host or not 0 < port < 65536:
            raise UrlForbidden("Give a whole URL that begins with http:// or https://.")
    except (httpx2.InvalidURL, UnicodeError) as error:
        raise UrlForbidden(f"The URL is malformed: {str(error).rstrip('.')}.") from None
    return url.raw_host.decode(), port


async def fetch(
    guard: AddressGuard,
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    seconds: float = 30,
    max_bytes: int = 2 * 1024 * 1024,
    follow_redirects: bool = True,
) -> FetchResult:
    """Make a request. Raises `UrlForbidden` or `HostUnreachable` if nothing was sent, and otherwise `ResponseError`."""
    trust = await asyncio.to_thread(_ssl_context, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    transport = _GuardedTransport(guard, trust)
    given = {name: value for name, value in (headers or {}).items() if name.lower() not in _MANAGED_HEADERS}
    usual = {"User-Agent": "Roundel", "Accept-Encoding": "gzip, deflate"}
    # Not trusting the environment: a proxy would resolve the name again, and .netrc would add the operator's logins.
    client = httpx2.AsyncClient(
        transport=transport, trust_env=False, headers=usual, timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS)
    )
    try:
        async with asyncio.timeout(seconds), client:
            request = client.build_request(method, url, headers=given, content=body)
            return await _follow(client, request, max_bytes, follow_redirects)
    except (UrlForbidden, HostUnreachable) as error:
        if transport.answered:
            raise ResponseError(f"The server answered with a redirect, which was not followed: {error}") from None
        raise
    except TimeoutError:
        raise ResponseError(f"There was no whole answer within {seconds:g} s.") from None
    except (httpx2.InvalidURL, httpx2.LocalProtocolError, UnicodeError) as error:
        kind = ResponseError if transport.answered else UrlForbidden
        raise kind(f"The URL or a header is malformed: {str(error).rstrip('.')}.") from None
    except httpx2.HTTPError as error:
        raise ResponseError(f"The answer was broken: {str(error).rstrip('.') or type(error).__name__}.") from None


@lru_cache(maxsize=1)
def _ssl_context(*for_environment: str | None) -> ssl.SSLContext:
    """The TLS context, cached because loading the certificates takes longer than many requests."""
    return httpx2.create_ssl_context()


async def _follow(client: httpx2.AsyncClient, request: httpx2.Request, max_bytes: int, follow: bool) -> FetchResult:
    for _ in range(MAX_REDIRECTS + 1):  # The client's own following would read each redirect's body, however long.
        async with aclosing(await client.send(request, stream=True)) as response:
            if not (follow and response.next_request):
                return await _read(response, max_bytes)
        came_from, request = request.url, response.next_request
        if request.url.origin != came_from.origin:
            for name in [name for name in request.headers if name not in _CROSS_ORIGIN_HEADERS]:
                del request.headers[name]
    raise ResponseError(f"The server redirected more than {MAX_REDIRECTS} times.")


async def _read(response: httpx2.Response, max_bytes: int) -> FetchResult:
    if "," in response.headers.get("content-encoding", ""):  # Each layer multiplies the work that a few bytes cause.
        raise ResponseError("The answer is compressed more than once, which is not accepted.")
    body = bytearray()
    async with aclosing(response.aiter_bytes()) as chunks:  # Decompressed a megabyte at a time.
        async for chunk in chunks:
            body += chunk
            if len(body) > max_bytes:
                break
    url, cut = str(response.url.copy_with(userinfo=b"")), len(body) > max_bytes
    headers = dict(response.headers)
    return FetchResult(response.status_code, url, headers, response.charset_encoding, bytes(body[:max_bytes]), cut)


class _GuardedTransport(httpx2.AsyncBaseTransport):
    """Connects to an address that the guard approved. The host name is used only for `Host` and TLS verification."""

    def __init__(self, guard: AddressGuard, trust: ssl.SSLContext) -> None:
        self.answered = False
        self._guard = guard
        # Connections are pooled by address, so one that was kept could serve a name that it was not verified for.
        self._inner = httpx2.AsyncHTTPTransport(trust, limits=httpx2.Limits(max_keepalive_connections=0))

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        (host, port), why = destination_of(url), ""
        for address in (await self._guard.addresses(host, port))[:_MAX_ADDRESSES]:
            pinned = httpx2.Request(
                request.method,
                url.copy_with(host=str(address)),
                headers=request.headers,
                stream=request.stream,
                extensions={**request.extensions, "sni_hostname": host},
            )
            try:
                response = await self._inner.handle_async_request(pinned)
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                why = str(error).rstrip(".") or "it did not answer"
            else:
                self.answered = True
                return response
        raise HostUnreachable(f"Could not connect to {host} on port {port}: {why}.")

    async def aclose(self) -> None:
        await self._inner.aclose()
