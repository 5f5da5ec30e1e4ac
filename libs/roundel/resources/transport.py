"""Sends the clients' requests, with retries, pagination and event streams that reconnect."""

from asyncio import sleep
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import TypeVar

import httpx2
from pydantic import BaseModel

from roundel.calls import ApiCall, raise_for_problem
from roundel.connection import RetryWindow
from roundel.errors import ApiError, Unreachable
from roundel.event_follower import RECONNECT_SECONDS, EventFollower
from roundel_contracts.conversation import Delta
from roundel_contracts.records import CloudEvent
from roundel_contracts.views import Page

T = TypeVar("T", bound=BaseModel)
E = TypeVar("E", bound=CloudEvent | Delta)


class AsyncTransport:
    """The HTTP layer of the client, and all of it that a resource depends on."""

    def __init__(self, http: httpx2.AsyncClient, retry_seconds: float) -> None:
        self._http = http
        self._retry_seconds = retry_seconds
        self.url = str(http.base_url).rstrip("/")

    def _retry_window(self, seconds: float | None = None) -> RetryWindow:
        return RetryWindow(seconds or self._retry_seconds, self.url)

    async def send(self, call: ApiCall[T], after: str | None = None, retry_seconds: float | None = None) -> T:
        retries = self._retry_window(retry_seconds)
        while True:
            try:
                return call.read(await self._http.send(call.request(self._http, after)))
            except (httpx2.TransportError, ApiError) as error:
                await sleep(retries.delay_after(error, repeatable=call.repeatable))

    async def pages(self, call: ApiCall[Page[T]]) -> AsyncIterator[T]:
        page = await self.send(call)
        for item in page.items:
            yield item
        while page.next:
            page = await self.send(call, page.next)
            for item in page.items:
                yield item

    async def follow(self, follower: EventFollower[E]) -> AsyncIterator[E]:
        retries = self._retry_window(RECONNECT_SECONDS)
        while not follower.done:
            try:
                async with aclosing(await self._http.send(follower.request(self._http), stream=True)) as response:
                    if not response.is_success:
                        await response.aread()
                    raise_for_problem(response)
                    if response.status_code == httpx2.codes.NO_CONTENT:
                        return
                    retries.reset()
                    # The gateway's settings bound an event's size, and may allow far more than the library's default.
                    async for message in httpx2.EventSource(response, max_event_size=None):
                        if item := follower.read(message):
                            yield item
            except httpx2.SSEError as error:
                raise Unreachable(f"{self.url} does not answer as Roundel does. Check the URL. {error}") from error
            except (httpx2.TransportError, ApiError) as error:
                await sleep(retries.delay_after(error))
