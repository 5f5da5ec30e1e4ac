"""The commands of `roundel memory` that are about documents."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from roundel_cli.nouns import AsJson, Limit, noun

memory = noun("memory", "Documents and their search, long-term memories and the knowledge graph.")

Collection = Annotated[str, Option("--collection", "-c", help="The collection's name.")]


@memory.command("ingest")
def ingest(
    paths: Annotated[list[Path], Argument(help="Files or folders.")],
    collection: Collection = "default",
    metadata: Annotated[list[str] | None, Option(help="For every file: KEY=VALUE, or a JSON object.")] = None,
    root: Annotated[Path | None, Option(help="Ids are paths from here. By default, from the project's folder.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add files, or replace them. One that cannot be read is reported, and the rest go in."""
    from roundel_cli.commands import documents, ingesting

    ingesting.ingest(paths, collection, documents.object_of("--metadata", metadata or ()), root, as_json)


@memory.command("search")
def search(
    query: str,
    collection: Annotated[list[str] | None, Option("--collection", "-c", help="By default, all.")] = None,
    limit: Limit = 5,
    mode: Annotated[str, Option(help="hybrid, keyword or vector.")] = "hybrid",
    filter: Annotated[list[str] | None, Option(help="On metadata: KEY=VALUE, or a condition in JSON.")] = None,
    pattern: Annotated[str, Option(help="simple, multi_query or hierarchical.")] = "simple",
    retriever: Annotated[str | None, Option(help="One of your own, in place of the pattern.")] = None,
    rerank: Annotated[bool, Option("--rerank", help="Have the cross-encoder order the passages.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the passages that best match QUERY, each with its source."""
    from roundel_cli.commands import documents

    how = {"mode": mode, "pattern": pattern, "retriever": retriever, "rerank": rerank}
    condition = documents.object_of("--filter", filter or ())
    documents.search(query, {"collection": collection or None, "limit": limit, "filter": condition, **how}, as_json)


@memory.command("documents")
def list_documents(collection: Collection = "default", limit: Limit = 1000, as_json: AsJson = False) -> None:
    """List a collection's documents."""
    from roundel_cli.commands import documents

    documents.list_documents(collection, limit, as_json)


@memory.command("delete")
def delete_document(id: str, collection: Collection = "default", as_json: AsJson = False) -> None:
    """Delete a document from search, the graph and the vector store."""
    from roundel_cli.commands import documents

    documents.delete(id, collection, as_json)


@memory.command("collections")
def list_collections(as_json: AsJson = False) -> None:
    """List the collections, with their sizes and embedders."""
    from roundel_cli.commands import documents

    documents.list_collections(as_json)


@memory.command("drop")
def drop_collection(collection: str, as_json: AsJson = False) -> None:
    """Delete a collection, with all its documents."""
    from roundel_cli.commands import documents

    documents.drop(collection, as_json)
