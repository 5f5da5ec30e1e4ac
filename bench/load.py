"""The one HTTP client of the benchmarks, and the load that it makes. It shares the cores with what it measures."""

import asyncio
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import httptools
import uvloop

from tests.support.deployment import KEY

_HEADERS = f"Host: bench\r\nAuthorization: Bearer {KEY}\r\nContent-Type: application/json"


@asynccontextmanager
async def http_connection(port):
    """Gives `request(line, body)`, which answers with the body of a success."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def request(line, body=""):
        writer.write(f"{line} HTTP/1.1\r\n{_HEADERS}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        parts, ends = [], []
        parser = httptools.HttpResponseParser(
            SimpleNamespace(on_body=parts.append, on_message_complete=lambda: ends.append(True))
        )
        while not ends:  # A large run comes in chunks.
            data = await reader.read(1 << 16)
            assert data, "The server closed the connection."
            parser.feed_data(data)
        content = b"".join(parts)
        assert parser.get_status_code() // 100 == 2, content
        return content

    try:
        yield request
    finally:
        writer.close()


def load(port, run, at_once, *, runs=float("inf"), seconds=float("inf")):
    """Keeps `at_once` of `run(request)` going, and starts no more after so many runs or seconds.

    Gives how many ran, and the seconds until the last had ended.
    """
    started, began = 0, time.perf_counter()

    async def lane():
        nonlocal started
        async with http_connection(port) as request:
            while started < runs and time.perf_counter() - began < seconds:
                started += 1
                await run(request)

    async def lanes():
        await asyncio.gather(*(lane() for _ in range(at_once)))
        return started, time.perf_counter() - began

    return uvloop.run(lanes())
