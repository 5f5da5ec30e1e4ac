"""Events as they are stored and sent: exact bytes in a hash chain, and CloudEvents on the wire."""

from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from typing import Literal, NamedTuple

from pydantic_core import to_json

from roundel_contracts.base import Contract, Instant, Json
from roundel_contracts.events import Event, Payload, decode
from roundel_contracts.events.payload import revive


class Head(NamedTuple):
    """The end of a stream, onto which the next event is chained."""

    seq: int = 0
    hash: bytes = bytes(32)


@dataclass(slots=True)
class Record:
    """A stored event. `hash` covers the envelope and `digest`, so the payload and its salt can be erased."""

    position: int
    workspace: str
    stream: str
    seq: int
    type: str
    version: int
    time: Instant
    step: str
    actor: str
    traceparent: str
    salt: bytes | None
    digest: bytes
    hash: bytes
    payload: bytes | None
    left_out: int = 0
    """The size of a stored payload that its writer has dropped from memory. `payload` is then empty."""

    @classmethod
    def seal(
        cls,
        event: Event,
        workspace: str,
        stream: str,
        head: "Head | Record",
        trace: str,
        salt: bytes,
        payload: bytes = b"",
    ) -> "Record":
        """Chain an event onto `head`. The store gives it its position. `payload` is its data, encoded."""
        data = event.data
        payload = payload or data.to_bytes()
        digest = sha256(salt)
        digest.update(payload)  # To join them would copy a huge payload while holding the GIL.
        record = cls(
            0, workspace, stream, head.seq + 1, data.TYPE, data.VERSION, event.time, event.step, event.actor,
            trace, salt, digest.digest(), b"", payload,
        )  # fmt: skip
        record.hash = record.link(head.hash)
        return record

    def link(self, previous: bytes) -> bytes:
        """The hash that this event has when it follows `previous`. Changing this breaks every stored chain."""
        envelope = (
            f"{self.workspace}\0{self.stream}\0{self.seq}\0{self.type}\0{self.version}\0"
            f"{stamp(self.time)}\0{self.step}\0{self.actor}\0{self.traceparent}"
        )
        return sha256(previous + self.digest + envelope.encode()).digest()

    @property
    def id(self) -> str:
        """The event's id. It depends on the salt, so an event that is rewritten after a restore gets a new one."""
        return self.hash[:16].hex()

    @property
    def head(self) -> Head:
        return Head(self.seq, self.hash)

    def event(self) -> Event:
        if self.payload is None:
            raise ValueError(f"Event {self.seq} of {self.stream} is erased.")
        return Event(decode(self.type, self.version, self.payload), self.step, self.actor, self.seq, self.time)

    def cloudevent(self, *, by_reference: bool = False) -> bytes:
        """The event as `CloudEvent` JSON, with the payload's exact stored bytes."""
        trace = f'"{self.traceparent}"' if self.traceparent else "null"
        # Names, ids and types hold nothing that JSON would escape.
        envelope = (
            f'{{"specversion":"1.0","id":"{self.id}","source":"/roundel/{self.workspace}/{self.stream}",'
            f'"type":"{self.type}","time":"{stamp(self.time)}","workspace":"{self.workspace}",'
            f'"stream":"{self.stream}","seq":{self.seq},"position":"{self.position}","step":{_quoted(self.step)},'
            f'"actor":{_quoted(self.actor)},"dataversion":{self.version},"traceparent":{trace},'
        ).encode()
        if self.payload is None:
            return envelope + b'"erased":true,"data":null}'
        if by_reference or self.left_out:
            return envelope + b'"dataref":"/v1/events/%d","data":null}' % self.position
        return b'%b"data":%b}' % (envelope, self.payload)


@lru_cache(maxsize=1024)
def stamp(time: Instant) -> str:
    return time.isoformat(timespec="microseconds").replace("+00:00", "Z")


@lru_cache(maxsize=1024)
def _quoted(text: str) -> str:
    return to_json(text or None).decode()


class CloudEvent(Contract):
    """An event, as CloudEvents 1.0 structured JSON. It is the same over HTTP and NATS."""

    specversion: Literal["1.0"]
    id: str
    source: str
    type: str
    time: Instant
    workspace: str
    stream: str
    """The event's stream. For a run's events, that is the run's id."""
    seq: int
    """The event's number in its stream, counting from 1 without gaps."""
    position: str
    """The event's position in the whole log, as a decimal number. It rises in commit order, and may jump."""
    step: str | None
    actor: str
    dataversion: int
    traceparent: str | None
    data: Json
    dataref: str | None = None
    """The gateway's route to the whole event, which replaces `data` on NATS if that is over 256 KiB."""
    erased: bool = False

    @property
    def payload(self) -> Payload | None:
        """`data` as the class of its type, from `roundel.events`. None if it is erased, or only referred to.

        Raises `UnknownEvent` if a later version of Roundel wrote it.
        """
        return None if self.data is None else revive(self.type, self.dataversion, self.data)
