"""The commands and queries on long-term memories and their snapshots."""

from roundel_contracts.access import Caller
from roundel_contracts.memories import (
    Change,
    Memory,
    MemoryKind,
    MemorySearch,
    NewMemory,
    NewSnapshot,
    Recalled,
    Restored,
    Snapshot,
)
from roundel_contracts.requests import Done, PageRequest, Request
from roundel_contracts.views import Page


class StoreMemory(Request[Memory], name="memory.remember"):
    """Keep a memory."""

    caller: Caller
    new: NewMemory
    id: str | None = None
    """A memory of this id is replaced."""
    once: bool = False
    """True if the id stands for an idempotency key, so that different content under it is refused."""
    run: str | None = None


class GetMemory(Request[Memory], name="memory.get_memory"):
    """One memory."""

    workspace: str
    id: str


class ListMemories(Request[Page[Memory]], PageRequest, name="memory.list_memories"):
    """Memories, the last written first."""

    kind: MemoryKind | None = None
    tags: tuple[str, ...] = ()
    owner: str | None = None
    run: str | None = None


class RecallMemories(Request[Recalled], name="memory.recall"):
    """The memories that best match a query, with the project's notes among them."""

    workspace: str
    search: MemorySearch
    principal: str | None = None
    """Leave out other people's memories of the personal kinds."""
    run: str | None = None


class DeleteMemory(Request[Done], name="memory.delete_memory"):
    """Delete a memory. Only snapshots that people took still hold it."""

    caller: Caller
    id: str
    purge: bool = False
    """If true, the memory is deleted from those snapshots too."""


class TakeSnapshot(Request[Snapshot], name="memory.take_snapshot"):
    """Keep the workspace's memories as they are now."""

    caller: Caller
    new: NewSnapshot


class ImportSnapshot(Request[Snapshot], name="memory.import_snapshot"):
    """Make a snapshot of an export. Today's memories stay as they are."""

    caller: Caller
    export: str


class GetSnapshot(Request[Snapshot], name="memory.get_snapshot"):
    """One snapshot."""

    workspace: str
    id: str


class ListSnapshots(Request[Page[Snapshot]], PageRequest, name="memory.list_snapshots"):
    """Snapshots, newest first."""


class ReadSnapshot(Request[Page[Memory]], name="memory.read_snapshot"):
    """A snapshot's memories, by id."""

    workspace: str
    id: str
    limit: int = 100
    after: str = ""


class CompareSnapshot(Request[Page[Change]], name="memory.compare_snapshot"):
    """What differs from a snapshot to another, or to now, by id."""

    workspace: str
    id: str
    to: str | None = None
    limit: int = 100
    after: str = ""


class RestoreSnapshot(Request[Restored], name="memory.restore_snapshot"):
    """Make the workspace's memories those of a snapshot."""

    caller: Caller
    id: str


class DeleteSnapshot(Request[Done], name="memory.delete_snapshot"):
    """Delete a snapshot, and whatever it alone held."""

    caller: Caller
    id: str
