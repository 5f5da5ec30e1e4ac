"""Reads an event stream, and keeps its place so that reconnecting gives no gap and no repeat."""

from typing import Generic, TypeVar, cast

import httpx2

from roundel_contracts.conversation import Delta
from roundel_contracts.records import CloudEvent
from roundel_values.digits import decode_for_user

T = TypeVar("T", bound=CloudEvent | Delta)

RECONNECT_SECONDS = 300.0
"""How long a stream waits for a gateway that has gone away."""

_SILENCE_SECONDS = 45
_ENDINGS = ("run.succeeded", "run.failed", "run.cancelled")


class Follower(Generic[T]):
    """With `deltas`, it gives those too."""

    def __init__(
        self, path: str, after: int | str, type: str | None = None, *, ends: bool, deltas: bool = False
    ) -> None:
        self.done = False
        self._path = path
        self._after = str(after)
        self._query = {"type": type} if type else {"deltas": "true"} if deltas else {}
        self._ends = ends
        self._in_delta = False
        self._heard: dict[str, tuple[tuple[int, int], int]] = {}
        self._unfinished: list[bytes] = []

    def request(self, http: httpx2.Client | httpx2.AsyncClient) -> httpx2.Request:
        self._unfinished, self._in_delta = [], False
        headers = {"Accept": "text/event-stream", "Last-Event-ID": self._after}
        timeout = httpx2.Timeout(_SILENCE_SECONDS, connect=5)
        return http.build_request("GET", self._path, params=self._query, headers=headers, timeout=timeout)

    def take(self, chunk: bytes) -> list[T]:
        """Splits bytes, not text: text would also break at the U+2028 in someone's input."""
        self._unfinished.append(chunk)
        if b"\n" not in chunk:
            return []
        *lines, rest = b"".join(self._unfinished).split(b"\n")
        self._unfinished = [rest]
        items: list[CloudEvent | Delta | None] = []
        for line in lines:
            if line.startswith(b"data: "):
                items.append(self._new_part(Delta.from_bytes(line[6:])) if self._in_delta else self._event(line[6:]))
            self._in_delta = line == b"event: delta"
        return cast(list[T], [item for item in items if item])

    def _event(self, content: bytes) -> CloudEvent:
        event = CloudEvent.model_validate(decode_for_user(content))
        self._after = str(event.seq) if self._ends else event.position
        self.done = self._ends and event.type in _ENDINGS
        return event

    def _new_part(self, delta: Delta) -> Delta | None:
        """A new connection gives an answer from its start."""
        latest, heard = self._heard.get(delta.step, ((0, 0), 0))
        heard = heard if (answer := (delta.request_seq, delta.revision)) == latest else 0
        if not (text := delta.text[heard - delta.offset :]) and answer == latest:
            return None
        self._heard[delta.step] = answer, heard + len(text)
        return delta.model_copy(update={"offset": heard, "text": text})
