"""The events of a run's look-ups in the memory service."""

from roundel_contracts.base import Failure, omit_empty
from roundel_contracts.events.payload import Payload
from roundel_contracts.recall import Passage


class MemoryRequested(Payload, type="memory.requested"):
    """Context is looked up for a step."""

    query: str
    rewrites: tuple[str, ...] = omit_empty(())
    snapshot: str | None = omit_empty(None)
    """The id of the snapshot that is taken with the look-up, for a pipeline's researcher."""


class MemoryOutcome(Payload):
    request_seq: int


class MemoryCompleted(MemoryOutcome, type="memory.completed"):
    """A look-up returned these passages. A replay reads them here, and never searches again."""

    passages: tuple[Passage, ...]
    note: str = omit_empty("")


class MemoryFailed(MemoryOutcome, type="memory.failed"):
    """The look-up failed, which is not the same as finding nothing."""

    error: Failure
