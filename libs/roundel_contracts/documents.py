"""Documents, their collections, and searches of them."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from roundel_contracts.base import Contract, Instant, Json, Name, StrictContract, omit_empty, one_line
from roundel_contracts.recall import MAX_QUERY_CHARS, Pattern
from roundel_contracts.views import Page
from roundel_values.json_values import as_text

DEFAULT_COLLECTION = "default"
DOCUMENT_ID_PATTERN = one_line(500)
MAX_METADATA_CHARS = 16_384

Mode: TypeAlias = Literal["hybrid", "keyword", "vector"]
Status: TypeAlias = Literal["created", "replaced", "unchanged", "failed"]


def _small(value: dict[str, Json]) -> dict[str, Json]:
    if len(as_text(value)) > MAX_METADATA_CHARS:
        raise ValueError(f"It may have {MAX_METADATA_CHARS} characters as JSON. Make it smaller.")
    return value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("Give something to search for.")
    return text


def _several(names: Json) -> Json:
    return () if names is None else (names,) if isinstance(names, str) else names


Names = Annotated[
    tuple[Name, ...], Field(max_length=20), BeforeValidator(_several, json_schema_input_type=Name | list[Name] | None)
]
Metadata = Annotated[dict[str, Json], AfterValidator(_small)]
QueryText = Annotated[str, Field(max_length=MAX_QUERY_CHARS), AfterValidator(_not_blank)]


class NewDocument(StrictContract):
    model_config = StrictContract.model_config | {"coerce_numbers_to_str": True}

    id: str | None = None
    """Up to 500 characters. It replaces the collection's document of this id. By default, a digest of the text."""
    text: str
    title: Annotated[str, Field(max_length=1000)] | None = None
    metadata: Metadata = Field(default_factory=dict)


class NewDocuments(StrictContract):
    collection: Name = DEFAULT_COLLECTION
    """It is made if it is not there."""
    documents: Annotated[tuple[NewDocument, ...], Field(min_length=1, max_length=10_000)]


class Outcome(Contract):
    """What became of one document or file."""

    id: str
    status: Status
    chunks: int = 0
    error: str | None = None
    """Why it failed. An earlier document of this id is still there."""
    note: str = omit_empty("")
    """What was left out of it."""


class Ingested(Contract):
    collection: str
    documents: tuple[Outcome, ...]
    """In the order given."""
    note: str = ""
    """Why they have no vectors, if they have none."""

    @property
    def failed(self) -> tuple[Outcome, ...]:
        return tuple(each for each in self.documents if each.status == "failed")


class Document(Contract):
    id: str
    collection: str
    title: str
    metadata: dict[str, Json]
    chunks: int
    digest: str
    """The SHA-256 of its title, metadata and chunks."""
    ingested_at: Instant


class DocumentPassage(Contract):
    place: str
    text: str


class WholeDocument(Document):
    passages: tuple[DocumentPassage, ...]


class Collection(Contract):
    name: str
    documents: int
    chunks: int
    language: str
    embedder: str | None
    """That made its vectors. It takes no other."""
    dimensions: int | None
    store: str | None
    created_at: Instant


class Search(StrictContract):
    query: QueryText
    """Plain text: quotes and operators mean nothing."""
    collection: Names | None = None
    """One or several. By default, all of the workspace's. An empty list finds nothing."""
    limit: Annotated[int, Field(ge=1, le=100, strict=True)] = 10
    mode: Mode = "hybrid"
    filter: dict[str, Json] | None = None
    """A condition on the documents' metadata, such as `{"year": {"$gte": 2024}}`."""
    rerank: StrictBool = False
    """Have the cross-encoder order the best passages."""
    pattern: Pattern = "simple"
    rewrites: Annotated[tuple[QueryText, ...], Field(max_length=5)] = ()
    """Other wordings, for `multi_query`. With none, two are made by rule."""
    top_documents: Annotated[int, Field(ge=1, le=50, strict=True)] = 5
    """For `hierarchical`: how many documents the passages come from."""
    retriever: Name | None = None
    """One of the entry point group `roundel.retrievers`, in place of `pattern`."""

    @model_validator(mode="after")
    def _rewrites_are_used(self) -> Self:
        if self.rewrites and self.pattern != "multi_query" and not self.retriever:
            raise ValueError("Only the pattern multi_query uses rewrites. Give that pattern, or leave them out.")
        return self


class Hit(Contract):
    document: str
    """Its id."""
    collection: str
    title: str
    place: str
    """Where in the document: a page, a heading, rows or lines."""
    chunk: int
    """Which of the document's chunks it is, from 0."""
    text: str
    score: float
    """Higher is better. It compares only with others of the same search."""
    metadata: dict[str, Json]


class Hits(Page[Hit]):
    """Best first. There is never a next page."""

    mode: Mode
    """How it really searched."""
    note: str = ""
    """What the reader should know, such as why it was by keyword alone."""


def seconds_to_ingest(size: int, files: int) -> float:
    """How long it is worth waiting for so many bytes: time to fetch a model, and for a slow machine to embed them."""
    return min(180 + size / 5000 + files * 10, 4 * 3600)
