"""A run as JSON Lines: a header, and then each event with all that its hash covers. Payloads keep their exact bytes."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from hashlib import sha256
from typing import Annotated, Literal

from pydantic import Field, ValidationError
from pydantic_core import from_json, to_json

from roundel_contracts.base import NAME_PATTERN, Contract, seldom
from roundel_contracts.conversation import ThreadHistory
from roundel_contracts.events import Event, UnknownEvent
from roundel_contracts.history import Verification
from roundel_contracts.ids import RUN_ID
from roundel_contracts.problems import Refused
from roundel_contracts.records import Head, Record, stamp
from roundel_contracts.verifying import Verifier

FORMAT = "roundel.run"
VERSION = 1
MEDIA_TYPE = "application/jsonl"

_DATA = b',"data":'


class Header(Contract):
    format: Literal["roundel.run"]
    version: int
    run: Annotated[str, Field(pattern=f"^{RUN_ID.pattern}$")]
    workspace: Annotated[str, Field(pattern=NAME_PATTERN)]
    events: Annotated[int, Field(ge=1)]
    head: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    history: ThreadHistory | None = seldom(None)
    """What the run had from its thread. That is in other runs' chains, and not in this one."""
    history_digest: str | None = seldom(None)


@dataclass(frozen=True)
class Export:
    header: Header
    records: list[Record]
    """As far as they are sound."""
    verification: Verification

    def events(self) -> list[Event]:
        """Refuses an export that cannot be trusted, or has nothing to read."""
        found = self.verification
        if not found.valid:
            cut = found.first_bad == len(self.records) + 1 and found.reason == _CUT
            raise Refused(422, "export_cut" if cut else "export_edited", f"Event {found.first_bad}: {found.reason}")
        if found.erased:
            raise Refused(409, "run_erased", f"{found.run} is erased, so its events hold nothing.")
        if self.records[0].type != "run.started":
            raise Refused(422, "export_edited", "Its first event is not the start of a run.")
        try:
            return [record.event() for record in self.records]
        except UnknownEvent as error:
            raise Refused(422, "export_too_new", str(error)) from None
        except ValueError:
            raise Refused(422, "export_edited", "An event's data is not as Roundel writes it.") from None


_CUT = "The file ends before it. Export the run again."


def first_line(run: str, workspace: str, head: Head, history: ThreadHistory | None) -> bytes:
    about = {"run": run, "workspace": workspace, "events": head.seq, "head": head.hash.hex()}
    header = Header(format=FORMAT, version=VERSION, history=history, history_digest=_digest(history), **about)
    return header.to_bytes() + b"\n"


def line(record: Record) -> bytes:
    envelope = {key: getattr(record, key) for key in ("seq", "type", "version", "time", "step", "actor", "traceparent")}
    envelope["time"] = stamp(record.time)
    proof = {"salt": record.salt.hex()} if record.salt else {"erased": True, "digest": record.digest.hex()}
    return b"%b%b%b}\n" % (
        to_json(envelope | proof | {"hash": record.hash.hex()})[:-1],
        _DATA,
        record.payload or b"null",
    )


def read(content: bytes, kept_head: str | None = None) -> Export:
    """From UTF-8. Refuses what is no export, or one of a later Roundel. Any other flaw is in the verification."""
    lines = (each for each in content.splitlines() if each.strip())
    header = _header(next(lines, b""))
    verifier, records = Verifier(header.run, kept_head), []
    for record in _records(lines, header, verifier):
        if not verifier.take(record, digested=True):
            break
        records.append(record)
    if len(records) < header.events:
        verifier.fail(_CUT)
    elif (len(records), verifier.head.hash.hex()) != (header.events, header.head):
        verifier.fail("The header names another last event.", min(len(records), header.events + 1))
    return Export(header, records, verifier.verification())


def _header(first: bytes) -> Header:
    try:
        said = from_json(first)
    except ValueError:
        said = None
    if not isinstance(said, dict) or said.get("format") != FORMAT:
        raise Refused(422, "not_an_export", "Its first line is not the header that `roundel runs export` writes.")
    if isinstance(said.get("version"), int) and said["version"] > VERSION:
        detail = f"It is in version {said['version']} of the format, and this Roundel reads {VERSION}. Upgrade it."
        raise Refused(422, "export_too_new", detail)
    try:
        header = Header.model_validate(said)
    except ValidationError:
        header = None
    if header is None or header.version != VERSION or header.history_digest != _digest(header.history):
        raise Refused(422, "export_edited", "Its header was changed. Export the run again.")
    return header


def _records(lines: Iterator[bytes], header: Header, verifier: Verifier) -> Iterator[Record]:
    for text in lines:
        start, _, rest = text.rstrip().partition(_DATA)
        try:
            it = from_json(start + b"}")
            erased = it.get("erased") is True and rest == b"null}"
            salt, payload = (None, None) if erased else (bytes.fromhex(it["salt"]), rest[:-1])
            digest = sha256(salt + payload).digest() if salt and payload else bytes.fromhex(it["digest"])
            hash, time = bytes.fromhex(it["hash"]), _time(it["time"])
            plain = hash.hex() == it["hash"] and (salt or digest).hex() == it["digest" if erased else "salt"]
            if not (plain and type(it["version"]) is int and rest.endswith(b"}")):
                raise ValueError
            yield Record(
                0, header.workspace, header.run, it["seq"], it["type"], it["version"], time,
                it["step"], it["actor"], it["traceparent"], salt, digest, hash, payload,
            )  # fmt: skip
        except (ValueError, LookupError, TypeError, AttributeError):
            last = next(lines, None) is None and verifier.head.seq < header.events and not text.endswith(b"}")
            verifier.fail(_CUT if last else "Its line is not as Roundel wrote it.")
            return


@lru_cache(maxsize=16)
def _time(text: str) -> datetime:
    if stamp(time := datetime.fromisoformat(text)) != text:
        raise ValueError(text)
    return time


def _digest(history: ThreadHistory | None) -> str | None:
    return sha256(history.to_bytes()).hexdigest() if history else None
