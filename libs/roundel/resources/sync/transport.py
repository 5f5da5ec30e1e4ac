# Generated from libs/roundel/resources/transport.py by `make format`. Do not edit.
"""Sends the clients' requests, with retries, pagination and event streams that reconnect."""

from collections.abc import Iterator
from contextlib import closing
from time import sleep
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


class Transport:
    """The HTTP layer of the client, and all of it that a resource depends on."""

    def __init__(self, http: httpx2.Client, retry_seconds: float) -> None:
        self._http = http
        self._retry_seconds = retry_seconds
        self.url = str(http.base_url).rstrip("/")

    def _retry_window(self, seconds: float | None = None) -> RetryWindow:
        return RetryWindow(seconds or self._retry_seconds, self.url)

    def send(self, call: ApiCall[T], after: str | None = None, retry_seconds: float | None = None) -> T:
        retries = self._retry_window(retry_seconds)
        while True:
            try:
                return call.read(self._http.send(call.request(self._http, after)))
            except (httpx2.TransportError, ApiError) as error:
                sleep(retries.delay_after(error, repeatable=call.repeatable))

    def pages(self, call: ApiCall[Page[T]]) -> Iterator[T]:
        page = self.send(call)
        yield from page.items
        while page.next:
            page = self.send(call, page.next)
            yield from page.items

    def follow(self, follower: EventFollower[E]) -> Iterator[E]:
        retries = self._retry_window(RECONNECT_SECONDS)
        while not follower.done:
            try:
                with closing(self._http.send(follower.request(self._http), stream=True)) as response:
                    if not response.is_success:
                        response.read()
                    raise_for_problem(response)
                    if response.status_code == httpx2.codes.NO_CONTENT:
                        return
                    retries.reset()
                    # The gateway's settings bound an event's size, and may allow far more than the library's default.
                    for message in httpx2.EventSource(response, max_event_size=None):
                        if item := follower.read(message):
                            yield item
            except httpx2.SSEError as error:
                raise Unreachable(f"{self.url} does not answer as Roundel does. Check the URL. {error}") from error
            except (httpx2.TransportError, ApiError) as error:
                sleep(retries.delay_after(error))
