"""`roundel memory graph`."""

from itertools import islice
from typing import Annotated, cast

from typer import Argument, Option

from roundel_cli.client import connect
from roundel_cli.options import AsJson, Limit, group
from roundel_cli.terminal.output import out, print_json, print_table, print_warning
from roundel_contracts.graph import NodeType, Subgraph
from roundel_values.json_values import shorten

app = group("Read the knowledge graph.")

Node = Annotated[str, Argument(help="A node's id, or any of its names.")]


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show what the graph was drawn from, and what is still to be read."""
    it = connect().graph.summary()
    if as_json:
        print_json(it)
        return
    out.print(f"Documents: {it.documents}. Runs: {it.runs}. Still to be read: {it.pending}. Failed: {it.failed}.")
    if it.capped:
        print_warning(
            "The model has had its calls for today (memory.graph.calls_per_day), and goes on at midnight in UTC."
        )
    if it.last_error:
        print_warning(it.last_error)


@app.command()
def search(
    query: Annotated[str, Argument(help="By default, the most mentioned.")] = "",
    type: Annotated[str | None, Option(help="document, concept, person, task, decision, error or run.")] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """Find nodes by name."""
    nodes = list(islice(connect().graph.search(query, type=cast(NodeType, type)), limit))
    if as_json:
        print_json(nodes)
        return
    rows = ((n.id, n.type, shorten(n.name, 60), n.weight, n.sources, ", ".join(n.aliases)) for n in nodes)
    print_table(("NODE", "TYPE", "NAME", "MENTIONS", "SOURCES", "ALIASES"), rows, "No node matches.")


@app.command()
def neighbours(
    node: Node,
    hops: Annotated[int, Option(min=1, max=3, help="How many edges away to look.")] = 1,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """Show what a node's heaviest edges lead to."""
    _print(connect().graph.neighbours(node, hops=hops, limit=limit), "It has no edges.", as_json)


@app.command()
def context(text: str, limit: Limit = 20, as_json: AsJson = False) -> None:
    """Show what lies within two hops of the nodes that TEXT names."""
    _print(connect().graph.context(text, limit=limit), "The text names no node.", as_json)


@app.command()
def path(source: Node, target: Node, as_json: AsJson = False) -> None:
    """Show a shortest path between two nodes."""
    found = connect().graph.path(source, target)
    _print(found, "They are the same node." if found.nodes else "No path joins them.", as_json)


def _print(part: Subgraph, empty: str, as_json: bool) -> None:
    if as_json:
        print_json(part)
        return
    names = {node.id: f"{shorten(node.name, 60)} ({node.type})" for node in part.nodes}
    rows = ((names[edge.source], edge.relation, names[edge.target], edge.weight) for edge in part.edges)
    print_table(("FROM", "RELATION", "TO", "WEIGHT"), rows, empty)
