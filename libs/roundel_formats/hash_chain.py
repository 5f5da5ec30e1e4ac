"""Checks a stream's hash chain, an event at a time."""

from collections.abc import Collection
from hashlib import sha256

from roundel_contracts.base import with_hint
from roundel_contracts.checkpoints import Checkpoint, Proof
from roundel_contracts.history import Verification
from roundel_contracts.records import Head, Record
from roundel_formats.checkpoints import proof_flaw

HEAD_PATTERN = with_hint(r"^[0-9a-fA-F]{64}$", "Give the 64 hexadecimal digits of a `head`.")


class ChainVerifier:
    """Verifies a stream's events in order. The chain must pass through `kept_head`, a hash saved elsewhere."""

    def __init__(self, run: str, kept_head: str | None = None) -> None:
        self._seq, self._hash = Head()
        self.erased = False
        self._run = run
        self._awaited = bytes.fromhex(kept_head) if kept_head else None
        self._flaw: tuple[int, str] | None = None
        self._checkpoint: Checkpoint | None = None

    @property
    def head(self) -> Head:
        return Head(self._seq, self._hash)

    def take(self, record: Record, *, digested: bool = False) -> bool:
        """Check the next event, and return whether all are valid so far. `digested` skips hashing its payload again."""
        payload = record.payload
        if self._flaw:
            return False
        if record.seq != self._seq + 1:
            self.fail("It is missing, or out of its place.")
        elif record.digest is None or record.link(self._hash) != record.hash:
            self.fail("It was changed: its hash does not follow from it and the event before.")
        elif payload is not None and not digested and sha256((record.salt or b"") + payload).digest() != record.digest:
            self.fail("Its data was changed.")
        elif record.seq > 1 and self.erased != (payload is None):
            self.fail("Its data is gone, and that of others is not.", 1 if self.erased else None)
        else:
            self._seq, self._hash, self.erased = record.seq, record.hash, payload is None
            self._awaited = None if record.hash == self._awaited else self._awaited
        return not self._flaw

    def fail(self, reason: str, seq: int | None = None) -> None:
        """Record a flaw, by default at the next event. Only the first flaw counts."""
        self._flaw = self._flaw or (seq or self.head.seq + 1, reason)

    def require_signed(self, proof: Proof | None, trusted: Collection[str] | None) -> None:
        """The events so far must be those that a checkpoint signed. With no `trusted` keys, no proof is needed."""
        if proof is None:
            if trusted is not None:
                self.fail("No checkpoint has signed it. Is ROUNDEL_SIGNING_KEY set for the gateway?", 1)
        elif flaw := proof_flaw(proof, self._run, trusted):
            self.fail(flaw, 1)
        elif self._seq != (seq := proof.signed.seq):
            how = "cut off" if self._seq < seq else "added"
            self.fail(
                f"It was {how} after checkpoint {proof.checkpoint.number} signed {seq} events.", min(self._seq, seq) + 1
            )
        elif self.head != proof.signed.head:
            self.fail(f"The run was rewritten after checkpoint {proof.checkpoint.number} signed it.", 1)
        else:
            self._checkpoint = proof.checkpoint

    def verification(self) -> Verification:
        if self._awaited:
            self.fail("No event has the head that was kept: the log was cut short here, or written anew.")
        first_bad, reason = self._flaw or (None, None)
        return Verification(
            run=self._run,
            valid=not self._flaw,
            events=self.head.seq,
            head=self.head.hash.hex(),
            erased=self.erased,
            first_bad=first_bad,
            reason=reason,
            checkpoint=None if self._flaw else self._checkpoint,
        )
