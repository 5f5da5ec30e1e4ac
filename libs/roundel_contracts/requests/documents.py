"""The commands and queries of the memory service."""

from roundel_contracts.access import Caller
from roundel_contracts.base import Contract, Json
from roundel_contracts.documents import Collection, Document, Hits, Ingested, NewDocument, Search, WholeDocument
from roundel_contracts.recall import Passage, Recall
from roundel_contracts.requests import Done, Request
from roundel_contracts.views import Page


class Retrieved(Contract):
    passages: tuple[Passage, ...] = ()
    note: str = ""
    """A caveat about the search, such as that it used keywords alone."""


class Retrieve(Request[Retrieved], name="memory.retrieve"):
    """Context for a step of a run. It may be asked more than once."""

    workspace: str
    run: str
    principal: str
    """Who started the run."""
    query: str
    rewrites: tuple[str, ...] = ()
    """Other wordings of the query. If `multi_query` has none, the service generates them by rules."""
    recall: Recall
    snapshot: str | None = None
    """Take a snapshot of the workspace's memories under this id, unless there is one."""
    traceparent: str = ""


class Upload(Contract):
    id: str
    name: str
    """The file's name, from which its format is inferred."""
    base64: str
    metadata: dict[str, Json]


class Ingest(Request[Ingested], name="memory.ingest"):
    """Add or replace documents. Each goes in whole or not at all."""

    caller: Caller
    collection: str
    documents: tuple[NewDocument, ...] = ()
    files: tuple[Upload, ...] = ()


class SearchDocuments(Request[Hits], name="memory.search_documents"):
    """The passages that best match a query."""

    workspace: str
    search: Search
    run: str | None = None
    """The run whose tool asks."""


class ListDocuments(Request[Page[Document]], name="memory.list_documents"):
    """A collection's documents, by id."""

    workspace: str
    collection: str
    limit: int = 100
    after: str = ""


class GetDocument(Request[WholeDocument], name="memory.get_document"):
    """One document, with its text."""

    workspace: str
    collection: str
    id: str


class DeleteDocument(Request[Done], name="memory.delete_document"):
    """Remove a document from search, the graph and the vector store."""

    caller: Caller
    collection: str
    id: str


class ListCollections(Request[Page[Collection]], name="memory.list_collections"):
    """Collections, by name."""

    workspace: str
    limit: int = 100
    after: str = ""


class DeleteCollection(Request[Done], name="memory.delete_collection"):
    """Remove a collection with all its documents."""

    caller: Caller
    name: str
