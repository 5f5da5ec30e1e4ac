"""`roundel memory`: documents and long-term memories."""

from collections.abc import Sequence
from itertools import islice
from textwrap import indent
from typing import Annotated, cast

from typer import Argument, Option

from roundel_cli.client import connect
from roundel_cli.commands import knowledge_graph, snapshots
from roundel_cli.commands.ingest import CollectionOption, ingest
from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson, Limit, group
from roundel_cli.parsers import parse_input, parse_object
from roundel_cli.terminal.output import out, print_json, print_status, print_table, safe
from roundel_contracts.base import Json
from roundel_contracts.memories import Memory, MemoryKind
from roundel_values.json_values import BadValue, parse, shorten

app = group()

app.command()(ingest)
app.add_typer(knowledge_graph.app, name="graph")
app.add_typer(snapshots.app, name="snapshots")

_KINDS = "long_term, short_term, workspace, preferences, decisions, working_style or frequently_used_tools."
Kind = Annotated[str | None, Option(help=_KINDS)]
Tags = Annotated[list[str] | None, Option("--tag", help="Repeat it for several.")]
Owner = Annotated[str | None, Option(help="Whom it is about, or for.")]


@app.command("search")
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
    condition = parse_object("--filter", filter or ())
    how: dict[str, Json] = {"mode": mode, "pattern": pattern, "retriever": retriever, "rerank": rerank}
    hits = connect().documents.search(query, collection=collection or None, limit=limit, filter=condition, **how)
    if as_json:
        print_json(hits.items)
    else:
        for hit in hits.items:
            source = ", ".join(part for part in (hit.document, hit.place) if part)
            out.print(safe(f"{source}  ({hit.collection}, {hit.score:.3g})"), style="bold")
            out.print(indent(safe(hit.text), "  "), end="\n\n")
        if not hits.items:
            out.print("Nothing matches.")
    if hits.note:
        print_status(hits.note)


@app.command("documents")
def list_documents(collection: CollectionOption = "default", limit: Limit = 1000, as_json: AsJson = False) -> None:
    """List a collection's documents."""
    documents = list(islice(connect().documents.list(collection), limit))
    rows = ((each.id, each.chunks, f"{each.ingested_at.astimezone():%F %T}", each.title) for each in documents)
    print_json(documents) if as_json else print_table(("ID", "CHUNKS", "INGESTED", "TITLE"), rows, "No documents.")


@app.command("delete")
def delete_document(id: str, collection: CollectionOption = "default", as_json: AsJson = False) -> None:
    """Delete a document from search, the graph and the vector store."""
    connect().documents.delete(id, collection)
    print_json({"id": id, "deleted": True}) if as_json else out.print(safe(f"{id} is deleted."))


@app.command("collections")
def list_collections(as_json: AsJson = False) -> None:
    """List the collections, with their sizes and embedders."""
    found = list(connect().documents.collections())
    rows = ((each.name, each.documents, each.chunks, each.embedder or "none", each.store or "") for each in found)
    heads = ("NAME", "DOCUMENTS", "CHUNKS", "EMBEDDER", "STORE")
    print_json(found) if as_json else print_table(heads, rows, "No collections.")


@app.command("drop")
def drop_collection(collection: str, as_json: AsJson = False) -> None:
    """Delete a collection, with all its documents."""
    connect().documents.delete_collection(collection)
    print_json({"name": collection, "deleted": True}) if as_json else out.print(f"{collection} is deleted.")


@app.command()
def remember(
    content: Annotated[str, Argument(help="Text, or - for standard input.")],
    kind: Kind = None,
    tags: Tags = None,
    owner: Owner = None,
    metadata: Annotated[str | None, Option(help="A JSON object.")] = None,
    ttl_seconds: Annotated[float | None, Option(help="How long a short_term one lasts. By default, a day.")] = None,
    id: Annotated[str | None, Option(help="Replace the memory of this id, if there is one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Keep a long-term memory."""
    try:
        keys = None if metadata is None else parse(metadata)
    except BadValue as error:
        raise CommandError(f'--metadata is not JSON ({error}). Write it as \'{{"team": "billing"}}\'.') from None
    text, of_kind = parse_input(content, True), cast(MemoryKind, kind)
    memory = connect().memories.remember(
        text, kind=of_kind, tags=tags or (), owner=owner, metadata=keys, ttl_seconds=ttl_seconds, id=id
    )
    print_json(memory) if as_json else out.print(f"{memory.id} is remembered.")


@app.command()
def recall(
    query: str, kind: Kind = None, tags: Tags = None, owner: Owner = None, limit: Limit = 5, as_json: AsJson = False
) -> None:
    """Find the memories that best match QUERY."""
    kinds = [cast(MemoryKind, kind)] if kind else []
    found = connect().memories.recall(query, kinds=kinds, tags=tags or (), owner=owner, limit=limit)
    _print_memories(found.items, 400, "No memory matches.", as_json)
    if found.note:
        print_status(found.note)


@app.command("list")
def list_memories(
    kind: Kind = None,
    tags: Tags = None,
    owner: Owner = None,
    run: Annotated[str | None, Option(help="Only what this run remembered.")] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List the memories, the last written first."""
    found = connect().memories.list(kind=cast(MemoryKind, kind), tags=tags or (), owner=owner, run=run)
    _print_memories(list(islice(found, limit)), 80, "No memories.", as_json)


@app.command()
def forget(
    id: str,
    purge: Annotated[bool, Option("--purge", help="From the snapshots that people took too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete a memory."""
    connect().memories.delete(id, purge=purge)
    print_json({"id": id, "deleted": True}) if as_json else out.print(f"{id} is deleted.")


def _print_memories(memories: Sequence[Memory], width: int, empty: str, as_json: bool) -> None:
    if as_json:
        print_json(list(memories))
        return
    rows = ((m.source or m.id, m.kind, m.owner, ", ".join(m.tags), shorten(m.content, width)) for m in memories)
    print_table(("MEMORY", "KIND", "OWNER", "TAGS", "CONTENT"), rows, empty)
