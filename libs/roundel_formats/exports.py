"""A run as JSON Lines: a header, and then each event with all that its hash covers. Payloads keep their exact bytes.

A line for each attachment follows the events.
"""

import re
from base64 import b64decode, b64encode
from binascii import unhexlify
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from hashlib import sha256
from itertools import islice
from typing import Annotated, Literal

from pydantic import Field, ValidationError
from pydantic_core import from_json, to_json

from roundel_contracts.base import NAME_PATTERN, Contract, Json, omit_empty
from roundel_contracts.checkpoints import Proof
from roundel_contracts.conversation import ThreadHistory
from roundel_contracts.events import Event, UnknownEvent
from roundel_contracts.history import Verification
from roundel_contracts.ids import RUN_ID
from roundel_contracts.problems import Refused
from roundel_contracts.records import Head, Record, stamp
from roundel_formats.hash_chain import ChainVerifier

FORMAT = "roundel.run"
VERSION = 2
"""The latest format version. An export without attachments uses version 1, which earlier releases read."""
MEDIA_TYPE = "application/jsonl"

_ATTACHMENT = b'{"attachment":"%b","base64":"%b"}'
_DATA = b',"data":'
_TEXT = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_ENVELOPE = re.compile(
    rb'\{"seq":([1-9]\d{0,9}),("type":"[a-z_.]++","version":[1-9]\d{0,3}),'
    rb'"time":"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z)",("step":%b,"actor":%b,"traceparent":%b),'
    rb'(?:"salt":"([0-9a-f]++)"|"erased":true,"digest":"([0-9a-f]{64})"),"hash":"([0-9a-f]{64})"%b'
    % (_TEXT, _TEXT, _TEXT, _DATA)
)
"""Matches exactly what `line` writes, so that no byte can change unnoticed."""


class ExportHeader(Contract):
    format: Literal["roundel.run"]
    version: int
    run: Annotated[str, Field(pattern=f"^{RUN_ID.pattern}$")]
    workspace: Annotated[str, Field(pattern=NAME_PATTERN)]
    events: Annotated[int, Field(ge=1)]
    head: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    history: ThreadHistory | None = omit_empty(None)
    """The conversation that the run had from its thread. Other runs' hash chains cover it, not this one's."""
    history_digest: str | None = omit_empty(None)
    incomplete: str | None = omit_empty(None)
    """Why `history` lacks turns that the run was given, such as that an earlier run has been erased since."""
    attachments: tuple[str, ...] = omit_empty(())
    """The hashes of the attachments that follow the events."""
    proof: Proof | None = omit_empty(None)
    """The proof that a checkpoint signed the head."""


@dataclass(frozen=True)
class Export:
    header: ExportHeader
    records: list[Record]
    """The events up to the first invalid one."""
    verification: Verification
    attachments: dict[str, bytes]
    """The bytes of each attachment, by hash."""

    def events(self) -> list[Event]:
        """The decoded events. Raises `Refused` if the export is invalid or erased."""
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


def first_line(
    run: str,
    workspace: str,
    head: Head,
    history: ThreadHistory | None,
    files: Collection[str] = (),
    proof: Proof | None = None,
    incomplete: str | None = None,
) -> bytes:
    about = {"run": run, "workspace": workspace, "events": head.seq, "head": head.hash.hex()}
    about |= {"version": 2 if files else 1, "attachments": tuple(files), "incomplete": incomplete}
    header = ExportHeader(format=FORMAT, history=history, history_digest=_digest(history), proof=proof, **about)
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


def attachment_line(digest: str, content: bytes) -> bytes:
    return _ATTACHMENT % (digest.encode(), b64encode(content)) + b"\n"


def read(content: bytes, kept_head: str | None = None, public_keys: Collection[str] | None = None) -> Export:
    """Parse and verify an export in UTF-8.

    Raises `Refused` if it is no export, or is too new. Any other flaw is reported in the result's `verification`.
    """
    lines = filter(None, map(bytes.strip, content.splitlines()))
    header = _header(next(lines, b""))
    verifier, records = ChainVerifier(header.run, kept_head), []
    for record in _records(islice(lines, header.events) if header.attachments else lines, header, verifier):
        if not verifier.take(record, digested=True):
            break
        records.append(record)
    if len(records) < header.events:
        verifier.fail(_CUT)
    elif (len(records), verifier.head.hash.hex()) != (header.events, header.head):
        verifier.fail("The header names another last event.", min(len(records), header.events + 1))
    verifier.require_signed(header.proof, public_keys)
    files = _attachments(lines, header, records, verifier) if header.attachments else {}
    return Export(header, records, verifier.verification(), files)


def _attachments(
    lines: Iterator[bytes], header: ExportHeader, records: list[Record], verifier: ChainVerifier
) -> dict[str, bytes]:
    """Read the attachments' lines. A flaw is reported at the first event that refers to the attachment."""
    files = {}
    for digest in header.attachments:
        text = next(lines, b"")
        try:
            content = b64decode(text[:-2].rpartition(b'"')[2], validate=True)
        except ValueError:
            content = b""
        if sha256(content).hexdigest() != digest or attachment_line(digest, content) != text + b"\n":
            how = "was changed" if text.endswith(b"}") else "is cut off. Export the run again"
            verifier.fail(f"Its attachment {digest[:64]} {how}.", _first_to_name(digest, records))
            break
        files[digest] = content
    if next(lines, None):
        verifier.fail("The file goes on after its last attachment.")
    return files


def _first_to_name(digest: str, records: list[Record]) -> int:
    """The `seq` of the first event that names an attachment. One from the run's thread counts as the first event's."""
    return next((record.seq for record in records if digest.encode() in (record.payload or b"")), 1)


def _header(first: bytes) -> ExportHeader:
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
        header = ExportHeader.model_validate(said)
    except ValidationError:
        header = None
    if (
        header is None
        or header.version != (2 if header.attachments else 1)
        or header.history_digest != _digest(header.history)
    ):
        raise Refused(422, "export_edited", "Its header was changed. Export the run again.")
    return header


def _records(lines: Iterator[bytes], header: ExportHeader, verifier: ChainVerifier) -> Iterator[Record]:
    workspace, run = header.workspace, header.run
    for text in lines:
        try:
            if not (found := _ENVELOPE.match(text)) or not text.endswith(b"}"):
                raise ValueError
            seq, kind, time, origin, salt, digest, hash = found.groups()
            if salt:
                salt, payload = unhexlify(salt), text[found.end() : -1]
                digest = sha256(salt + payload).digest()
            elif text[found.end() :] == b"null}":
                payload, digest = None, unhexlify(digest)
            else:
                raise ValueError
            (type, version), (step, actor, trace) = _values(kind), _values(origin)
            yield Record(
                0, workspace, run, int(seq), type, version, _time(time), step, actor, trace,
                salt, digest, unhexlify(hash), payload,
            )  # fmt: skip
        except (ValueError, LookupError):
            last = next(lines, None) is None and verifier.head.seq < header.events and not text.endswith(b"}")
            verifier.fail(_CUT if last else "Its line is not as Roundel wrote it.")
            return


@lru_cache(maxsize=256)
def _values(members: bytes) -> tuple[Json, ...]:
    """The values of JSON members. It is cached because few of them differ within a run."""
    return tuple(from_json(b"{%b}" % members).values())


@lru_cache(maxsize=16)
def _time(text: bytes) -> datetime:
    return datetime.fromisoformat(text.decode())


def _digest(history: ThreadHistory | None) -> str | None:
    return sha256(history.to_bytes()).hexdigest() if history else None
