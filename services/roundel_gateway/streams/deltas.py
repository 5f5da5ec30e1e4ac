"""Orders a model's text deltas for one subscriber: from the start, with no gap, no repeat and nothing after the end."""

from os.path import commonprefix
from time import monotonic

from pydantic_core import to_json

from roundel_bus import subjects
from roundel_bus.connection import Connection
from roundel_contracts.base import Json
from roundel_values.masking import mask

_ASK_SECONDS = 0.25
_TAIL_CHARS = 256
"""More than the longest field name that `mask` recognises, with its quotes and colon."""


class DeltaTracker:
    def __init__(self, bus: Connection, run: str, *, mask_secrets: bool = False) -> None:
        self._bus, self._run, self._mask_secrets = bus, run, mask_secrets
        self._tails: dict[str, str | None] = {}
        """The end of each step's text so far, if secrets are masked. None once a secret has begun."""
        self._sent: dict[str, tuple[tuple[int, int], int]] = {}
        """Each step's latest request and revision, and how many characters of that answer were sent."""
        self._missed = True
        self._asked_at = 0.0

    def passed(self, seq: int, type: str, step: str) -> None:
        """Record that a stored event was sent to the subscriber."""
        if type in ("model.completed", "model.failed"):
            self._sent[step] = (seq, 0), 0

    def take(self, delta: Json, after: int) -> bytes:
        """Encode the unsent part of a delta as an SSE message. Empty if there is none."""
        new = self.new_in(delta, after)
        new = self._before_any_secret(new) if new and self._mask_secrets else new
        return b"event: delta\ndata: %b\n\n" % to_json(new) if new else b""

    def new_in(self, delta: Json, after: int) -> Json:
        """The unsent part of a delta, or None. A delta is never sent before its `model.requested`."""
        latest, sent = self._sent.get(delta["step"], ((0, 0), 0))
        if (answer := (delta["request_seq"], delta.get("revision", 0))) < latest:
            return None
        sent = sent if answer == latest else 0
        if delta["offset"] > sent or delta["request_seq"] > after:
            self._missed = True
            return None
        if not (text := delta["text"][sent - delta["offset"] :]) and answer == latest:
            return None
        self._sent[delta["step"]] = answer, sent + len(text)
        return {**delta, "offset": sent, "text": text}

    def _before_any_secret(self, delta: Json) -> Json:
        """Cut an answer's deltas off where a secret's value begins. Masking it instead would shift every offset."""
        if (tail := self._tails.get(delta["step"]) if delta["offset"] else "") is None:
            return None
        masked = mask(text := tail + delta["text"])
        self._tails[delta["step"]] = text[-_TAIL_CHARS:] if masked == text else None
        return {**delta, "text": commonprefix([text, masked])[len(tail) :]}  # noqa: RUF071 - texts, not paths

    def request_missed(self) -> None:
        if self._missed and monotonic() > self._asked_at + _ASK_SECONDS:
            self._missed, self._asked_at = False, monotonic()
            self._bus.tell(subjects.deltas_wanted(self._run))
