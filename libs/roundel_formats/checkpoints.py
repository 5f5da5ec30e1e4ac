"""Signs checkpoints of the log, and verifies them and their Merkle proofs."""

from base64 import b64decode, b64encode
from collections.abc import Collection, Sequence
from hashlib import sha256

from roundel_contracts.checkpoints import ChainLink, Checkpoint, Proof, SignedHead
from roundel_contracts.records import Head, Record


def checkpoint_flaw(checkpoint: Checkpoint, trusted: Collection[str] | None) -> str | None:
    """The reason why a checkpoint is invalid, if any. If `trusted` is None, any public key is accepted."""
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    if trusted is not None and checkpoint.public_key not in trusted:
        return f"Checkpoint {checkpoint.number} is signed with another key, {checkpoint.public_key}."
    try:
        key = Ed25519PublicKey.from_public_bytes(b64decode(checkpoint.public_key))
        key.verify(bytes.fromhex(checkpoint.signature), checkpoint.digest)
    except InvalidSignature:
        return f"Checkpoint {checkpoint.number} was changed: its signature does not fit."
    return None


def proof_flaw(proof: Proof, stream: str, trusted: Collection[str] | None) -> str | None:
    node = _leaf(proof.signed)
    for other in proof.path:
        node = _parent(node, bytes.fromhex(other))
    if proof.signed.stream != stream or node.hex() != proof.checkpoint.root:
        return f"Its proof was changed: checkpoint {proof.checkpoint.number} did not sign this run's head."
    return checkpoint_flaw(proof.checkpoint, trusted)


def link_of(record: Record) -> ChainLink:
    """An event's chain link. The digest is recomputed from the payload, so that a changed payload shows."""
    erased = record.payload is None
    digest = (record.digest or b"") if erased else sha256((record.salt or b"") + (record.payload or b"")).digest()
    envelope = {name: getattr(record, name) for name in ChainLink.model_fields.keys() - {"digest", "erased"}}
    return ChainLink(**envelope, digest=digest[:32].ljust(32).hex(), erased=erased)


def head_after(link: ChainLink, head: Head) -> Head:
    envelope = link.model_dump(exclude={"digest", "erased"})
    record = Record(0, **envelope, salt=None, digest=bytes.fromhex(link.digest), hash=b"", payload=None)
    return Head(link.seq, record.link(head.hash))


def merkle_tree(heads: Sequence[SignedHead], stream: str = "") -> tuple[str, tuple[str, ...]]:
    """The root of the heads' Merkle tree, and the `path` of one stream's."""
    heads = sorted(heads, key=lambda head: head.stream)
    place = next((nth for nth, head in enumerate(heads) if head.stream == stream), 0)
    level, path = [_leaf(head) for head in heads] or [bytes(32)], list[str]()
    while len(level) > 1:
        path += [level[place ^ 1].hex()] if place ^ 1 < len(level) else []
        level, place = [*map(_parent, level[::2], level[1::2]), *level[len(level) & ~1 :]], place // 2
    return level[0].hex(), tuple(path)


def sign_checkpoint(key: str, **fields: object) -> Checkpoint:
    """A new checkpoint. `key` is the private one, in base64."""
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    private = Ed25519PrivateKey.from_private_bytes(b64decode(key))
    draft = Checkpoint.model_validate(fields | {"public_key": b64encode(private.public_key().public_bytes_raw())})
    return draft.model_copy(update={"signature": private.sign(draft.digest).hex()})


def _leaf(head: SignedHead) -> bytes:
    return sha256(f"\0{head.stream}\0{head.seq}\0{head.hash}".encode()).digest()


def _parent(one: bytes, other: bytes) -> bytes:
    """The hash of an inner node. It begins with a 1 and a leaf's with a 0, so neither can pass for the other."""
    return sha256(b"\1" + min(one, other) + max(one, other)).digest()
