"""Signed checkpoints of the whole log, and the proof that one of them covers a stream.

A checkpoint covers the events since the one before it. It signs the root of a Merkle tree, whose leaves are the
heads of the streams that those events belong to. Each stream's own hash chain then covers the rest.
"""

from base64 import b64decode, b64encode
from collections.abc import Collection, Sequence
from hashlib import sha256
from typing import Annotated

from pydantic import Field

from roundel_contracts.base import Contract, Instant, worded
from roundel_contracts.records import Head, Record, stamp

Hash = Annotated[str, Field(pattern=worded(r"^[0-9a-f]{64}$", "Give the 64 hexadecimal digits of a hash."))]


class Checkpoint(Contract):
    number: int
    """Counts from 1, with no holes."""
    time: Instant
    after: int
    position: int
    """It covers the events after the position `after`, up to this one."""
    root: Hash
    previous: Hash
    """The `digest` of the checkpoint before it."""
    public_key: Annotated[str, Field(pattern=worded(r"^[A-Za-z0-9+/]{43}=$", "Give 32 bytes in base64."))]
    signature: Annotated[str, Field(pattern=worded(r"^([0-9a-f]{128})?$", "Give 128 hexadecimal digits."))] = ""
    """Ed25519, of the `digest`."""

    @property
    def digest(self) -> bytes:
        """Changing this breaks every stored checkpoint."""
        fields = self.number, stamp(self.time), self.after, self.position, self.root, self.previous, self.public_key
        return sha256("\0".join(map(str, ("roundel.checkpoint", *fields))).encode()).digest()

    def flaw(self, trusted: Collection[str] | None) -> str | None:
        """Why it vouches for nothing. With None, any public key will do."""
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        if trusted is not None and self.public_key not in trusted:
            return f"Checkpoint {self.number} is signed with another key, {self.public_key}."
        try:
            key = Ed25519PublicKey.from_public_bytes(b64decode(self.public_key))
            key.verify(bytes.fromhex(self.signature), self.digest)
        except InvalidSignature:
            return f"Checkpoint {self.number} was changed: its signature does not fit."
        return None


class SignedHead(Contract):
    """The last event that a stream had at a checkpoint."""

    stream: str
    seq: int
    hash: Hash

    @property
    def head(self) -> Head:
        return Head(self.seq, bytes.fromhex(self.hash))

    @property
    def leaf(self) -> bytes:
        return sha256(f"\0{self.stream}\0{self.seq}\0{self.hash}".encode()).digest()


class Proof(Contract):
    """Shows that a checkpoint has signed one head, and nothing of any other stream."""

    checkpoint: Checkpoint
    signed: SignedHead
    path: Annotated[tuple[Hash, ...], Field(max_length=64)]
    """The hashes beside the way from the leaf to the root."""

    def flaw(self, stream: str, trusted: Collection[str] | None) -> str | None:
        node = self.signed.leaf
        for other in self.path:
            node = _parent(node, bytes.fromhex(other))
        if self.signed.stream != stream or node.hex() != self.checkpoint.root:
            return f"Its proof was changed: checkpoint {self.checkpoint.number} did not sign this run's head."
        return self.checkpoint.flaw(trusted)


class Link(Contract):
    """All that an event's hash is made of. The `digest` stands for its payload, and tells nothing of it."""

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

    @classmethod
    def of(cls, record: Record) -> "Link":
        """The digest is worked out anew, so that a payload which was changed shows."""
        erased = record.payload is None
        digest = (record.digest or b"") if erased else sha256((record.salt or b"") + (record.payload or b"")).digest()
        envelope = {name: getattr(record, name) for name in cls.model_fields.keys() - {"digest", "erased"}}
        return cls(**envelope, digest=digest[:32].ljust(32).hex(), erased=erased)

    def after(self, head: Head) -> Head:
        envelope = self.model_dump(exclude={"digest", "erased"})
        record = Record(0, **envelope, salt=None, digest=bytes.fromhex(self.digest), hash=b"", payload=None)
        return Head(self.seq, record.link(head.hash))


class CheckpointCover(Contract):
    """A checkpoint, with the heads that it signed and the events that the log has in its range today."""

    checkpoint: Checkpoint
    heads: tuple[SignedHead, ...]
    events: tuple[Link, ...]


def tree_of(heads: Sequence[SignedHead], stream: str = "") -> tuple[str, tuple[str, ...]]:
    """The root of the heads' Merkle tree, and the `path` of one stream's."""
    heads = sorted(heads, key=lambda head: head.stream)
    place = next((nth for nth, head in enumerate(heads) if head.stream == stream), 0)
    level, path = [head.leaf for head in heads] or [bytes(32)], list[str]()
    while len(level) > 1:
        path += [level[place ^ 1].hex()] if place ^ 1 < len(level) else []
        level, place = [*map(_parent, level[::2], level[1::2]), *level[len(level) & ~1 :]], place // 2
    return level[0].hex(), tuple(path)


def _parent(one: bytes, other: bytes) -> bytes:
    """A leaf's hash begins with a 0 and this with a 1, so that neither can pass for the other."""
    return sha256(b"\1" + min(one, other) + max(one, other)).digest()


def signed(key: str, **fields: object) -> Checkpoint:
    """A new checkpoint. `key` is the private one, in base64."""
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    private = Ed25519PrivateKey.from_private_bytes(b64decode(key))
    draft = Checkpoint.model_validate(fields | {"public_key": b64encode(private.public_key().public_bytes_raw())})
    return draft.model_copy(update={"signature": private.sign(draft.digest).hex()})
