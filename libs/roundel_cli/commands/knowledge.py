"""Shows parts of the knowledge graph."""

from itertools import islice
from typing import cast

from roundel_cli.commands.connecting import connect
from roundel_cli.terminal.output import out, print_json, print_table, warn
from roundel_contracts.graph import NodeType, Subgraph
from roundel_values.json_values import shorten


def status(as_json: bool) -> None:
    it = connect().graph.summary()
    if as_json:
        print_json(it)
        return
    out.print(f"Documents: {it.documents}. Runs: {it.runs}. Still to be read: {it.pending}. Failed: {it.failed}.")
    if it.capped:
        warn("The model has had its calls for today (memory.graph.calls_per_day), and goes on at midnight in UTC.")
    if it.last_error:
        warn(it.last_error)


def search(query: str, type: str | None, limit: int, as_json: bool) -> None:
    nodes = list(islice(connect().graph.search(query, type=cast(NodeType, type)), limit))
    if as_json:
        print_json(nodes)
        return
    rows = ((n.id, n.type, shorten(n.name, 60), n.weight, n.sources, ", ".join(n.aliases)) for n in nodes)
    print_table(("NODE", "TYPE", "NAME", "MENTIONS", "SOURCES", "ALIASES"), rows, "No node matches.")


def neighbours(node: str, hops: int, limit: int, as_json: bool) -> None:
    _print(connect().graph.neighbours(node, hops=hops, limit=limit), "It has no edges.", as_json)


def context(text: str, limit: int, as_json: bool) -> None:
    _print(connect().graph.context(text, limit=limit), "The text names no node.", as_json)


def path(source: str, target: str, as_json: bool) -> None:
    found = connect().graph.path(source, target)
    _print(found, "They are the same node." if found.nodes else "No path joins them.", as_json)


def _print(part: Subgraph, empty: str, as_json: bool) -> None:
    if as_json:
        print_json(part)
        return
    names = {node.id: f"{shorten(node.name, 60)} ({node.type})" for node in part.nodes}
    rows = ((names[edge.source], edge.relation, names[edge.target], edge.weight) for edge in part.edges)
    print_table(("FROM", "RELATION", "TO", "WEIGHT"), rows, empty)
