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
"""A run is given these only if their owner started it."""

SHORT_TERM_SECONDS = 24 * 3600
MAX_CONTENT_CHARS = 16_000
MAX_METADATA_BYTES = 16_000

Tag = Annotated[str, Field(pattern=one_line(100))]
Tags = Annotated[tuple[Tag, ...], Field(max_length=50)]
Label = Annotated[str, Field(pattern=one_line(200, 0))]


def memory_id(key: str) -> str:
    """The same for the same idempotency key."""
    return f"mem_{sha256(key.encode()).hexdigest()[:24]}"


class _Said(Contract):
    content: Annotated[str, Field(max_length=MAX_CONTENT_CHARS)]
    kind: MemoryKind = "long_term"
    tags: Tags = ()
    metadata: dict[str, Json] = Field(default_factory=dict)

    @field_validator("content")
    @classmethod
    def _says_something(cls, content: str) -> str:
        if not content.strip():
            raise ValueError("It is blank. Give the text to remember.")
        return content

    @field_validator("metadata")
    @classmethod
    def _is_small(cls, metadata: dict[str, Json]) -> dict[str, Json]:
        if len(to_json(metadata)) > MAX_METADATA_BYTES:
            raise ValueError(f"It is over {MAX_METADATA_BYTES} bytes. Ingest so much as a document.")
        return metadata


class NewMemory(_Said, StrictContract):
    owner: Principal | None = None
    """Whom it is about, or for. By default, the caller."""
    ttl_seconds: Seconds | None = None
    """For `short_term`: how long it lasts. By default, a day."""

    @model_validator(mode="after")
    def _expires_only_if_short_term(self) -> Self:
        if self.ttl_seconds and self.kind != "short_term":
            raise ValueError("Only a short_term memory expires. Give that kind, or leave out ttl_seconds.")
        return self


class Memory(_Said):
    id: Name
    owner: Principal
    run: Name | None = None
    """The run that remembered it. Erasing that run erases this."""
    source: Label | None = None
    """For a part of the project's notes file: the file, and the place in it."""
    created_at: Instant
    updated_at: Instant
    expires_at: Instant | None = None


class MemorySearch(StrictContract):
    query: Annotated[str, Field(max_length=MAX_CONTENT_CHARS)] = ""
    """Without one, the newest."""
    kinds: Annotated[tuple[MemoryKind, ...], Field(max_length=20)] = ()
    """Any of these."""
    tags: Tags = ()
    """All of these."""
    owner: Principal | None = None
    limit: Annotated[int, Field(ge=1, le=100, strict=True)] = 5


class ScoredMemory(Memory):
    score: float


class Recalled(Contract):
    items: tuple[ScoredMemory, ...]
    next: None = None
    note: str = ""
    """What the reader should know of the search, such as that it was by keyword alone."""


class NewSnapshot(StrictContract):
    id: Name | None = None
    """If there is a snapshot of this id, that one is given, and none is taken."""
    label: Label = ""


class Snapshot(Contract):
    """A workspace's memories as they were at one moment."""

    id: str
    label: Label = ""
    memories: int
    """How many it holds."""
    run: str | None = None
    """The run whose researcher took it."""
    taken_by: str
    taken_at: Instant


class Change(Contract):
    id: str
    """The memory's."""
    change: Literal["added", "removed", "changed"]
    before: Memory | None
    after: Memory | None


class Restored(Contract):
    added: int
    removed: int
    changed: int
    undo: str | None
    """A snapshot of what was there just before, unless nothing changed."""
