"""The events of a collection's stream. They hold no content, so a deleted document leaves none behind."""

from roundel_contracts.events.payload import Payload


class DocumentIngested(Payload, type="document.ingested"):
    """A document was added or replaced."""

    collection: str
    id: str
    digest: str
    chunks: int
    replaces: str | None = None
    """The digest of the document that had this id."""


class DocumentDeleted(Payload, type="document.deleted"):
    """A document was deleted."""

    collection: str
    id: str
    digest: str


class CollectionDeleted(Payload, type="document.collection_deleted"):
    """A collection was deleted, with all its documents."""

    collection: str
    documents: int
