"""What the service asks of a vector store.

Postgres stays the truth: a store holds numbers and vectors, never text or metadata. A filter is evaluated on the
documents in Postgres, and reaches the store as the documents that passed, so it means the same in every store.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol


class StoreFailed(Exception):
    """The store could not be reached, or refused. The message names the store and the cause."""


@dataclass(frozen=True)
class Space:
    """The vectors of one collection of one workspace. No operation reaches beyond its space."""

    workspace: str
    collection: str
    dimensions: int

    @property
    def name(self) -> str:
        """A name that every store accepts, whatever the workspace and the collection are called."""
        identity = repr((self.workspace, self.collection, self.dimensions)).encode()
        return f"roundel_{hashlib.sha256(identity).hexdigest()[:32]}"


@dataclass(frozen=True)
class Point:
    id: int
    """The chunk's number: positive, and under 2**53."""
    document: int
    """The number of the document that the chunk is part of, in the same range."""
    vector: Sequence[float]
    """The chunk's embedding, as a unit vector."""


@dataclass(frozen=True)
class Match:
    id: int
    score: float
    """Cosine similarity: 1 is the same direction."""


@dataclass(frozen=True)
class Address:
    """The settings that a store of the entry point group `roundel.vector_stores` is created with: `Store(address)`."""

    url: str | None = None
    path: str | None = None
    """A folder, for a store's embedded mode, which serves one process."""
    api_key: str | None = field(default=None, repr=False)
    options: Mapping[str, Any] = field(default_factory=dict)


class VectorStore(Protocol):
    """A store of vectors.

    Every operation is idempotent, never blocks the event loop, and raises `StoreFailed` on failure.
    """

    async def create(self, space: Space) -> None:
        """Create the space, unless it exists."""

    async def drop(self, space: Space) -> None:
        """Delete the space and its points, if it exists."""

    async def upsert(self, space: Space, points: Sequence[Point]) -> None:
        """Add any number of points to a space that was created, replacing those of the same id."""

    async def delete(self, space: Space, documents: Sequence[int]) -> None:
        """Delete every point of these documents. Unknown documents and spaces are ignored."""

    async def search(
        self, space: Space, vector: Sequence[float], limit: int, among: Sequence[int] | None = None
    ) -> list[Match]:
        """The nearest points, best first; none in a space that is not there.

        With `among`, only points of those documents, and `limit` of them if there are that many.
        """

    async def close(self) -> None: ...
