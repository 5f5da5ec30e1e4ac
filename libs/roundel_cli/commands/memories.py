"""Keeps, finds and lists long-term memories."""

from collections.abc import Sequence
from itertools import islice
from typing import cast

from roundel_cli.commands.connecting import connect
from roundel_cli.commands.running import input_of
from roundel_cli.failing import Stop
from roundel_cli.terminal.output import out, print_json, print_table, say
from roundel_contracts.memories import Memory, MemoryKind
from roundel_values.json_values import BadValue, parse, shorten


def remember(
    content: str,
    kind: str | None,
    tags: list[str],
    owner: str | None,
    metadata: str | None,
    ttl_seconds: float | None,
    id: str | None,
    as_json: bool,
) -> None:
    try:
        keys = None if metadata is None else parse(metadata)
    except BadValue as error:
        raise Stop(f'--metadata is not JSON ({error}). Write it as \'{{"team": "billing"}}\'.') from None
    text, of_kind = input_of(content, True), cast(MemoryKind, kind)
    memory = connect().memories.remember(
        text, kind=of_kind, tags=tags, owner=owner, metadata=keys, ttl_seconds=ttl_seconds, id=id
    )
    print_json(memory) if as_json else out.print(f"{memory.id} is remembered.")


def recall(query: str, kind: str | None, tags: list[str], owner: str | None, limit: int, as_json: bool) -> None:
    kinds = [cast(MemoryKind, kind)] if kind else []
    found = connect().memories.recall(query, kinds=kinds, tags=tags, owner=owner, limit=limit)
    _print(found.items, 400, "No memory matches.", as_json)
    if found.note:
        say(found.note)


def list_all(kind: str | None, tags: list[str], owner: str | None, run: str | None, limit: int, as_json: bool) -> None:
    found = connect().memories.list(kind=cast(MemoryKind, kind), tags=tags, owner=owner, run=run)
    _print(list(islice(found, limit)), 80, "No memories.", as_json)


def forget(id: str, purge: bool, as_json: bool) -> None:
    connect().memories.delete(id, purge=purge)
    print_json({"id": id, "deleted": True}) if as_json else out.print(f"{id} is deleted.")


def _print(memories: Sequence[Memory], width: int, empty: str, as_json: bool) -> None:
    if as_json:
        print_json(list(memories))
        return
    rows = ((m.source or m.id, m.kind, m.owner, ", ".join(m.tags), shorten(m.content, width)) for m in memories)
    print_table(("MEMORY", "KIND", "OWNER", "TAGS", "CONTENT"), rows, empty)
