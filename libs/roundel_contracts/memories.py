"""Long-term memories, and snapshots of them."""

from hashlib import sha256
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, field_validator, model_validator
from pydantic_core import to_json

from roundel_contracts.base import Contract, Instant, Json, Name, Principal, Seconds, StrictContract, one_line

MemoryKind: TypeAlias = Literal[
    "short_term", "long_term", "workspace", "preferences", "decisions", "working_style", "frequently_used_tools"
]
PERSONAL_KINDS = ("preferences", "working_style", "frequently_used_tools")
"""The kinds of memory that a run receives only if their owner started it."""

SHORT_TERM_SECONDS = 24 * 3600
MAX_CONTENT_CHARS = 16_000
MAX_METADATA_BYTES = 16_000

Tag = Annotated[str, Field(pattern=one_line(100))]
Tags = Annotated[tuple[Tag, ...], Field(max_length=50)]
Label = Annotated[str, Field(pattern=one_line(200, 0))]


def memory_id(key: str) -> str:
    """The id of the memory that an idempotency key creates."""
    return f"mem_{sha256(key.encode()).hexdigest()[:24]}"


class _MemoryFields(Contract):
    content: Annotated[str, Field(max_length=MAX_CONTENT_CHARS)]
    kind: MemoryKind = "long_term"
    tags: Tags = ()
    metadata: dict[str, Json] = Field(default_factory=dict)

    @field_validator("content")
    @classmethod
    def _not_blank(cls, content: str) -> str:
        if not content.strip():
            raise ValueError("It is blank. Give the text to remember.")
        return content

    @field_validator("metadata")
    @classmethod
    def _is_small(cls, metadata: dict[str, Json]) -> dict[str, Json]:
        if len(to_json(metadata)) > MAX_METADATA_BYTES:
            raise ValueError(f"It is over {MAX_METADATA_BYTES} bytes. Ingest so much as a document.")
        return metadata


class NewMemory(_MemoryFields, StrictContract):
    owner: Principal | None = None
    """The person whom the memory is about or for. By default, the caller."""
    ttl_seconds: Seconds | None = None
    """The lifetime of a `short_term` memory. By default, a day."""

    @model_validator(mode="after")
    def _expires_only_if_short_term(self) -> Self:
        if self.ttl_seconds and self.kind != "short_term":
            raise ValueError("Only a short_term memory expires. Give that kind, or leave out ttl_seconds.")
        return self


class Memory(_MemoryFields):
    id: Name
    owner: Principal
    run: Name | None = None
    """The run that saved the memory. Erasing that run deletes it."""
    source: Label | None = None
    """The file and the place in it, if the memory is a part of the project's notes file."""
    created_at: Instant
    updated_at: Instant
    expires_at: Instant | None = None


class MemorySearch(StrictContract):
    query: Annotated[str, Field(max_length=MAX_CONTENT_CHARS)] = ""
    """The text to search for. Without it, the newest memories are returned."""
    kinds: Annotated[tuple[MemoryKind, ...], Field(max_length=20)] = ()
    """A memory must have one of these kinds."""
    tags: Tags = ()
    """A memory must have all of these tags."""
    owner: Principal | None = None
    limit: Annotated[int, Field(ge=1, le=100, strict=True)] = 5


class ScoredMemory(Memory):
    score: float


class Recalled(Contract):
    items: tuple[ScoredMemory, ...]
    next: None = None
    note: str = ""
    """A caveat about the search, such as that it used keywords alone."""


class NewSnapshot(StrictContract):
    id: Name | None = None
    """The snapshot's id. If it exists already, that snapshot is returned and no new one is taken."""
    label: Label = ""


class Snapshot(Contract):
    """A workspace's memories as they were at one moment."""

    id: str
    label: Label = ""
    memories: int
    """How many memories the snapshot holds."""
    run: str | None = None
    """The run whose researcher took the snapshot."""
    taken_by: str
    taken_at: Instant


class Change(Contract):
    id: str
    """The memory's id."""
    change: Literal["added", "removed", "changed"]
    before: Memory | None
    after: Memory | None


class Restored(Contract):
    added: int
    removed: int
    changed: int
    undo: str | None
    """The id of a snapshot of the previous state, or null if nothing changed."""
