"""Keeps a client's position in an event stream, so that reconnecting gives no gap and no repeat."""

from typing import Generic, TypeVar, cast

import httpx2

from roundel.calls import ApiCall
from roundel_contracts.conversation import Delta
from roundel_contracts.records import CloudEvent
from roundel_contracts.views import Page
from roundel_values.digits import decode_for_user

T = TypeVar("T", bound=CloudEvent | Delta)

RECONNECT_SECONDS = 300.0
"""How long a stream waits for a gateway that has gone away."""

END_OF_LOG = ApiCall("GET", "/v1/events", Page[CloudEvent], {"tail": "true"})
"""Asks for an empty page, whose `next` is the position of the log's last event."""

_READ_TIMEOUT_SECONDS = 45
_ENDINGS = ("run.succeeded", "run.failed", "run.cancelled")


class EventFollower(Generic[T]):
    """A position in a stream of events, and with `deltas` also in each step's streamed answer."""

    def __init__(
        self, path: str, after: int | str, type: str | None = None, *, ends: bool, deltas: bool = False
    ) -> None:
        self.done = False
        self._path = path
        self._after = str(after)
        self._query = {"type": type} if type else {"deltas": "true"} if deltas else {}
        self._ends = ends
        self._received: dict[str, tuple[tuple[int, int], int]] = {}

    def request(self, http: httpx2.Client | httpx2.AsyncClient) -> httpx2.Request:
        headers = {"Accept": "text/event-stream", "Last-Event-ID": self._after}
        timeout = httpx2.Timeout(_READ_TIMEOUT_SECONDS, connect=5)
        return http.build_request("GET", self._path, params=self._query, headers=headers, timeout=timeout)

    def read(self, message: httpx2.ServerSentEvent) -> T | None:
        """The message's event or delta, or None if it has nothing new."""
        content = message.data.encode()
        return cast(T, self._new_part(Delta.from_bytes(content)) if message.event == "delta" else self._event(content))

    def _event(self, content: bytes) -> CloudEvent:
        event = CloudEvent.model_validate(decode_for_user(content))
        self._after = str(event.seq) if self._ends else event.position
        self.done = self._ends and event.type in _ENDINGS
        return event

    def _new_part(self, delta: Delta) -> Delta | None:
        """The part of a delta that is new, since a new connection sends an answer again from its start."""
        latest, length = self._received.get(delta.step, ((0, 0), 0))
        length = length if (answer := (delta.request_seq, delta.revision)) == latest else 0
        if not (text := delta.text[length - delta.offset :]) and answer == latest:
            return None
        self._received[delta.step] = answer, length + len(text)
        return delta.model_copy(update={"offset": length, "text": text})
