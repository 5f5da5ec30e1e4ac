"""Checks the whole log against its signed checkpoints, on the auditor's side, with public keys alone."""

from collections import Counter
from collections.abc import Collection, Iterable

from roundel_contracts.base import Contract
from roundel_contracts.checkpoints import ChainLink, Checkpoint, CheckpointContents, SignedHead
from roundel_contracts.events.erasures import stream_of
from roundel_contracts.ids import RUN_ID, derived_id, run_of_plan
from roundel_contracts.records import Head
from roundel_formats.checkpoints import checkpoint_flaw, head_after, merkle_tree

MAX_FLAWS = 100

_INHERITED_REVIEWS = 1000
"""The most reviews that a fork's step is taken to inherit. It numbers on from its parent's, whose count is erased."""


class LogVerification(Contract):
    valid: bool
    events: int
    streams: int
    checkpoint: Checkpoint | None
    """The last checkpoint. If the log is valid, keep it for the next verification."""
    flaws: tuple[str, ...]
    """The first problem of each stream, and 100 at most."""


def verify_log(
    covers: Iterable[CheckpointContents], public_keys: Collection[str], kept: Checkpoint | None = None
) -> LogVerification:
    """Verify the log against its checkpoints. It must pass through `kept`, a checkpoint that was saved elsewhere."""
    audit = _Audit(public_keys)
    if kept and (flaw := checkpoint_flaw(kept, public_keys)):
        audit.note("kept", f"The checkpoint that was kept is of no use. {flaw}")
    for cover in covers:
        audit.take(cover)
        kept = None if kept == cover.checkpoint else kept
    if kept:
        audit.note("kept", f"The log no longer has checkpoint {kept.number}: it was cut short, or written anew.")
    elif audit.last is None:
        audit.note("kept", "The log has no checkpoint. Is ROUNDEL_SIGNING_KEY set for the gateway?")
    for stream in audit.unexplained_erasures():
        audit.note(stream, f"The data of {stream} is gone, and no erasure is on record.")
    counts = {"events": audit.events, "streams": len(audit.heads)}
    return LogVerification(valid=not audit.flaws, **counts, checkpoint=audit.last, flaws=tuple(audit.flaws.values()))


class _Audit:
    def __init__(self, public_keys: Collection[str]) -> None:
        self.heads: dict[str, Head] = {}
        """Each stream's head, as computed from its events."""
        self._erased: dict[str, Counter[str]] = {}
        """The streams that lack data, with how many reviews each of their steps asked for."""
        self._forks: set[str] = set()
        self.flaws: dict[str, str] = {}
        self.events = 0
        self.last: Checkpoint | None = None
        self._public_keys = public_keys

    def take(self, cover: CheckpointContents) -> None:
        number = cover.checkpoint.number
        if flaw := checkpoint_flaw(cover.checkpoint, self._public_keys) or self._break_before(cover.checkpoint):
            self.note(f"checkpoint {number}", flaw)
        elif merkle_tree(cover.heads)[0] != cover.checkpoint.root:
            self.note(f"checkpoint {number}", f"Checkpoint {number} signed other streams: one was deleted or changed.")
        for link in cover.events:
            self.heads[link.stream] = head_after(link, self.heads.get(link.stream, Head()))
            if link.erased:
                self._take_erased(link)
        for signed in cover.heads:
            if how := self._difference(signed):
                self.note(signed.stream, f"{signed.stream} {how} since checkpoint {number} signed it.")
        for stream in {link.stream for link in cover.events} - {signed.stream for signed in cover.heads}:
            self.note(stream, f"{stream} has events that were put in after checkpoint {number} was signed.")
        self.events, self.last = self.events + len(cover.events), cover.checkpoint

    def unexplained_erasures(self) -> list[str]:
        """The streams whose data no erasure accounts for. An erasure takes a run, its reviews and its plans."""
        runs = {it for it in self._erased if RUN_ID.fullmatch(it) and stream_of(it) in self.heads}
        plans = {it for it in self._erased if run_of_plan(it, "run") in runs or run_of_plan(it, "composer") in runs}
        left = self._erased.keys() - runs - plans
        for run in sorted(runs, key=self._forks.__contains__):
            for step, count in self._erased[run].items() if left else ():
                most = count + (_INHERITED_REVIEWS if run in self._forks else 0)
                left.difference_update(derived_id("rev", run, step, nth + 1) for nth in range(most))
        return sorted(left)

    def _take_erased(self, link: ChainLink) -> None:
        asked = self._erased.setdefault(link.stream, Counter())
        if link.type == "review.requested":
            asked[link.step] += 1
        elif link.type == "run.forked":
            self._forks.add(link.stream)

    def note(self, subject: str, flaw: str) -> None:
        if len(self.flaws) < MAX_FLAWS:
            self.flaws.setdefault(subject, flaw)

    def _break_before(self, checkpoint: Checkpoint) -> str | None:
        previous = self.last.digest if self.last else bytes(32)
        is_next = checkpoint.previous == previous.hex()
        return None if is_next else f"The checkpoint before {checkpoint.number} was deleted, or written anew."

    def _difference(self, signed: SignedHead) -> str | None:
        head = self.heads.get(signed.stream)
        if head is None:
            return "was deleted"
        if head.seq < signed.seq:
            return f"was cut from {signed.seq} events to {head.seq}"
        return None if head == signed.head else "was rewritten"
