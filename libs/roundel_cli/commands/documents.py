"""The commands that search, list and delete documents."""

from collections.abc import Iterable
from itertools import islice
from textwrap import indent

from roundel_cli.commands.connecting import connect
from roundel_cli.failing import Stop
from roundel_cli.terminal.output import out, print_json, print_table, safe, say
from roundel_contracts.base import Json
from roundel_values.json_values import BadValue, parse


def object_of(option: str, given: Iterable[str]) -> dict[str, Json]:
    """From `KEY=VALUE`s and JSON objects. A value is text, unless it is `true` or `false`."""
    found: dict[str, Json] = {}
    for each in given:
        key, equals, value = each.partition("=")
        if each.lstrip().startswith("{"):
            try:
                found |= parse(each)
            except BadValue as error:
                raise Stop(f"{option} is not JSON: {error}.") from None
        elif key and equals:
            found[key] = {"true": True, "false": False}.get(value, value)
        else:
            raise Stop(f"Give {option} as KEY=VALUE, or as a JSON object.")
    return found


def search(query: str, options: dict[str, Json], as_json: bool) -> None:
    hits = connect().documents.search(query, **options)
    if as_json:
        print_json(hits.items)
    else:
        for hit in hits.items:
            source = ", ".join(filter(None, [hit.document, hit.place]))
            out.print(safe(f"{source}  ({hit.collection}, {hit.score:.3g})"), style="bold")
            out.print(indent(safe(hit.text), "  "), end="\n\n")
        if not hits.items:
            out.print("Nothing matches.")
    if hits.note:
        say(hits.note)


def list_documents(collection: str, limit: int, as_json: bool) -> None:
    documents = list(islice(connect().documents.list(collection), limit))
    rows = ((each.id, each.chunks, f"{each.ingested_at.astimezone():%F %T}", each.title) for each in documents)
    print_json(documents) if as_json else print_table(("ID", "CHUNKS", "INGESTED", "TITLE"), rows, "No documents.")


def delete(id: str, collection: str, as_json: bool) -> None:
    connect().documents.delete(id, collection)
    print_json({"id": id, "deleted": True}) if as_json else out.print(safe(f"{id} is deleted."))


def list_collections(as_json: bool) -> None:
    found = list(connect().documents.collections())
    rows = ((each.name, each.documents, each.chunks, each.embedder or "none", each.store or "") for each in found)
    heads = ("NAME", "DOCUMENTS", "CHUNKS", "EMBEDDER", "STORE")
    print_json(found) if as_json else print_table(heads, rows, "No collections.")


def drop(name: str, as_json: bool) -> None:
    connect().documents.delete_collection(name)
    print_json({"name": name, "deleted": True}) if as_json else out.print(f"{name} is deleted.")
