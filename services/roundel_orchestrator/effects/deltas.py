"""Streams a model's answer to subscribers while it is being generated."""

import asyncio

from roundel_bus.connection import Connection
from roundel_contracts.conversation import Delta
from roundel_contracts.redaction import Redaction
from roundel_models.pool import ModelExchange
from roundel_values.json_values import clean_text
from roundel_values.redaction import StreamRedactor

_DELTA_CHARS = 8192


class DeltaPublisher:
    """Publishes the text of one model call as deltas, on core NATS. Pieces that arrive together go as one."""

    def __init__(self, bus: Connection, subject: str, step: str, exchange: ModelExchange, redaction: Redaction) -> None:
        self._bus, self._subject, self._step, self._exchange = bus, subject, step, exchange
        self._offset = self._revision = 0
        self._high_surrogate = ""
        self._unsent: list[str] = []
        self._redaction, self._safe = redaction, StreamRedactor(redaction)

    def publish(self, piece: str) -> None:
        """Publish the next piece of text. Half of a surrogate pair is held back until the other half comes."""
        if self._revision != self._exchange.revision:
            self._flush()
            self._revision, self._offset, self._high_surrogate = self._exchange.revision, 0, ""
            self._safe = StreamRedactor(self._redaction)
        piece, self._high_surrogate = self._high_surrogate + piece, ""
        if "\ud800" <= piece[-1:] <= "\udbff":
            piece, self._high_surrogate = piece[:-1], piece[-1]
        text = clean_text(piece)
        self._exchange.pieces.append(text)
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent.append(self._safe.take(text))

    def republish(self) -> None:
        self._send(0, "".join(self._exchange.pieces)[: self._offset])

    def _flush(self) -> None:
        if self._unsent:
            text, self._unsent = "".join(self._unsent), []
            self._send(self._offset, text)
            self._offset += len(text)

    def _send(self, offset: int, text: str) -> None:
        seq, revision = self._exchange.request_seq, self._revision
        length = len(text) or int(revision > 0 and offset == 0)  # An empty delta withdraws the text.
        for start in range(0, length if self._exchange.prompt.purpose == "turn" else 0, _DELTA_CHARS):
            part = text[start : start + _DELTA_CHARS]
            delta = Delta(step=self._step, request_seq=seq, offset=offset + start, text=part, revision=revision)
            self._bus.tell(self._subject, delta.to_bytes())
