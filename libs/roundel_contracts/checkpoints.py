"""Signed checkpoints of the whole log, and the proof that one of them covers a stream.

A checkpoint covers the events since the one before it. It signs the root of a Merkle tree, whose leaves are the
heads of the streams that those events belong to. Each stream's own hash chain then covers the rest.
"""

from hashlib import sha256
from typing import Annotated

from pydantic import Field

from roundel_contracts.base import Contract, Instant, with_hint
from roundel_contracts.records import Head, stamp

Hash = Annotated[str, Field(pattern=with_hint(r"^[0-9a-f]{64}$", "Give the 64 hexadecimal digits of a hash."))]


class Checkpoint(Contract):
    number: int
    """The checkpoint's number, counting from 1 without gaps."""
    time: Instant
    after: int
    position: int
    """The last position covered. The range begins after the position `after`."""
    root: Hash
    previous: Hash
    """The `digest` of the previous checkpoint."""
    public_key: Annotated[str, Field(pattern=with_hint(r"^[A-Za-z0-9+/]{43}=$", "Give 32 bytes in base64."))]
    signature: Annotated[str, Field(pattern=with_hint(r"^([0-9a-f]{128})?$", "Give 128 hexadecimal digits."))] = ""
    """The Ed25519 signature of the `digest`."""

    @property
    def digest(self) -> bytes:
        """The hash that is signed. Changing its formula breaks every stored checkpoint."""
        fields = self.number, stamp(self.time), self.after, self.position, self.root, self.previous, self.public_key
        return sha256("\0".join(map(str, ("roundel.checkpoint", *fields))).encode()).digest()


class SignedHead(Contract):
    """The last event that a stream had at a checkpoint."""

    stream: str
    seq: int
    hash: Hash

    @property
    def head(self) -> Head:
        return Head(self.seq, bytes.fromhex(self.hash))


class Proof(Contract):
    """A Merkle proof that a checkpoint signed one stream's head. It reveals nothing of other streams."""

    checkpoint: Checkpoint
    signed: SignedHead
    path: Annotated[tuple[Hash, ...], Field(max_length=64)]
    """The sibling hashes on the path from the leaf to the root."""


class ChainLink(Contract):
    """The inputs of an event's hash. The salted `digest` stands for the payload without revealing it."""

    workspace: str
    stream: str
    seq: int
    type: str
    version: int
    time: Instant
    step: str
    actor: str
    traceparent: str
    digest: Hash
    erased: bool


class CheckpointContents(Contract):
    """A checkpoint, with the heads that it signed and the events that the log has in its range today."""

    checkpoint: Checkpoint
    heads: tuple[SignedHead, ...]
    events: tuple[ChainLink, ...]
