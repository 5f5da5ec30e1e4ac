"""Reads an event stream, and keeps its place so that reconnecting gives no gap and no repeat."""

import httpx2

from roundel_contracts.records import CloudEvent

RECONNECT_SECONDS = 300.0
"""How long a stream waits for a gateway that has gone away."""

_SILENCE_SECONDS = 45
_ENDINGS = ("run.succeeded", "run.failed", "run.cancelled")


class Follower:
    def __init__(self, path: str, after: int | str, type: str | None = None, *, ends: bool) -> None:
        self.done = False
        self._path = path
        self._after = str(after)
        self._query = {"type": type} if type else {}
        self._ends = ends
        self._unfinished: list[bytes] = []

    def request(self, http: httpx2.Client | httpx2.AsyncClient) -> httpx2.Request:
        self._unfinished = []
        headers = {"Accept": "text/event-stream", "Last-Event-ID": self._after}
        timeout = httpx2.Timeout(_SILENCE_SECONDS, connect=5)
        return http.build_request("GET", self._path, params=self._query, headers=headers, timeout=timeout)

    def take(self, chunk: bytes) -> list[CloudEvent]:
        """Splits bytes, not text: text would also break at the U+2028 in someone's input."""
        self._unfinished.append(chunk)
        if b"\n" not in chunk:
            return []
        *lines, rest = b"".join(self._unfinished).split(b"\n")
        self._unfinished = [rest]
        events = [CloudEvent.model_validate_json(line[6:]) for line in lines if line.startswith(b"data: ")]
        if events:
            self._after = str(events[-1].seq) if self._ends else events[-1].position
            self.done = self._ends and events[-1].type in _ENDINGS
        return events
