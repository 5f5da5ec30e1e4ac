"""Reads one workspace's graph, summed over its sources and with aliases merged."""

import asyncio
from collections import Counter
from collections.abc import Collection
from math import ceil

from roundel_contracts.graph import GraphEdge, GraphNode, NodeType, Subgraph
from roundel_contracts.problems import Refused
from roundel_core.error_messages import not_found
from roundel_memory.graph.facts import entity
from roundel_memory.graph.sources import SQL
from roundel_memory.parsers.chunks import one_line
from roundel_memory.terms import terms
from roundel_store.database import Database

MAX_PATH_EDGES = 8
MAX_EDGES_READ = 20_000
"""The most edges read in one step of a traversal."""

_ALIAS_DEPTH = 5


class GraphReader:
    def __init__(self, database: Database, workspace: str) -> None:
        self._database = database
        self._workspace = workspace

    async def search(self, query: str, type: NodeType | None, limit: int, share: float = 0) -> list[str]:
        """Return the ids of matching nodes, best first. The query must have at least this `share` of a name's terms."""
        if query.strip():
            wanted = await asyncio.to_thread(terms, query)
            rows = await self._database.rows(SQL["named"], self._workspace, wanted, type, share, limit * 2)
        else:
            rows = await self._database.rows(SQL["heaviest"], self._workspace, type, limit * 2)
        merged = await self._merged([row[0] for row in rows])
        return list(dict.fromkeys(merged.values()))[:limit]

    async def find(self, name: str) -> str:
        """The id of the node that has this id or name."""
        name = one_line(name)
        guesses = [
            entity("concept", name),
            entity("task", name),
            entity("decision", name),
            entity("document", name, name),
        ]
        ids = [name, *(it.id(self._workspace) for it in guesses)]
        if found := await self.nodes(list((await self._merged(ids)).values())):
            return found[0].id
        if called := await self._database.value(SQL["called"], self._workspace, terms(name), name):
            return (await self._merged([called]))[called]
        raise not_found("node", name, [node.name for node in await self.nodes(await self.search(name, None, 10))])

    async def nodes(self, ids: list[str]) -> tuple[GraphNode, ...]:
        """Load nodes in the order of `ids`, skipping any that are gone."""
        members = await self._members(ids)
        rows = await self._database.rows(SQL["nodes"], self._workspace, list(members), list(members.values()))
        found = {row["id"]: GraphNode(**row, aliases=[n for n in row["names"] if n != row["name"]]) for row in rows}
        return tuple(found[id] for id in dict.fromkeys(ids) if id in found)

    async def around(self, seeds: list[str], hops: int, limit: int) -> Subgraph:
        """Return the seeds and at most `limit` neighbours.

        Each hop has its share of those, and takes the heaviest edges.
        """
        reached, frontier, edges = dict.fromkeys(seeds), seeds, dict[GraphEdge, None]()
        for hops_left in range(hops, 0, -1):
            room, new = ceil((limit + len(seeds) - len(reached)) / hops_left), list[str]()
            for edge in (await self._edges(frontier, limit * 2))[0]:
                far = edge.target if edge.source in reached else edge.source
                if far not in reached and len(new) < room:
                    new.append(far)
                    reached[far] = None
                if far in reached:
                    edges[edge] = None
            frontier = new
        return await self._subgraph(list(reached), list(edges))

    async def path(self, source: str, target: str) -> Subgraph:
        """Find a shortest path by searching from both ends, ignoring the direction of edges."""
        sides: tuple[dict[str, GraphEdge | None], ...] = ({source: None}, {target: None})
        frontiers, is_whole = [[source], [target]], True
        for _ in range(MAX_PATH_EDGES):
            if sides[0].keys() & sides[1].keys() or not all(frontiers):
                break
            nth = int(len(frontiers[1]) < len(frontiers[0]))
            edges, complete = await self._edges(frontiers[nth], MAX_EDGES_READ)
            frontiers[nth], is_whole = [], is_whole and complete
            for edge in edges:
                if (far := edge.target if edge.source in sides[nth] else edge.source) not in sides[nth]:
                    sides[nth][far] = edge
                    frontiers[nth].append(far)
        if (middle := next((id for id in sides[0] if id in sides[1]), None)) is None:
            if is_whole:
                return Subgraph()
            detail = f"No path was found within {MAX_EDGES_READ} edges a step. Try nodes that are closer together."
            raise Refused(422, "graph_too_wide", detail)
        (before, first), (after, second) = _back(sides[0], middle), _back(sides[1], middle)
        return await self._subgraph([*reversed(before), middle, *after], [*reversed(first), *second])

    async def _subgraph(self, ids: list[str], edges: list[GraphEdge]) -> Subgraph:
        nodes = await self.nodes(ids)
        there = {node.id for node in nodes}
        return Subgraph(nodes=nodes, edges=tuple(edge for edge in edges if {edge.source, edge.target} <= there))

    async def _edges(self, ids: list[str], each: int) -> tuple[list[GraphEdge], bool]:
        """Return the edges of these nodes, heaviest first, and whether `MAX_EDGES_READ` left none out."""
        rows = await self._database.rows(SQL["edges"], list(await self._members(ids)), each, MAX_EDGES_READ)
        merged = await self._merged({id for row in rows for id in row[:2]})
        weights: Counter[tuple[str, str, str]] = Counter()
        for source, target, relation, weight in rows:
            ends = merged[source], merged[target]
            source, target = sorted(ends) if relation == "related_to" else ends
            weights[source, target, relation] += weight
        ranked = sorted(weights.items(), key=lambda it: (-it[1], it[0][2] == "related_to", it[0]))
        edges = [GraphEdge(source=a, target=b, relation=how, weight=weight) for (a, b, how), weight in ranked if a != b]
        return edges, len(rows) < MAX_EDGES_READ

    async def _merged(self, ids: Collection[str]) -> dict[str, str]:
        """Map each node to the node that it is merged into, which for most is itself."""
        merged, asked = {id: id for id in ids}, list(ids)
        for _ in range(_ALIAS_DEPTH):
            if not (step := {row[0]: row[1] for row in await self._database.rows(SQL["stands_for"], asked)}):
                break
            merged, asked = {id: step.get(into, into) for id, into in merged.items()}, list(step.values())
        return merged

    async def _members(self, ids: list[str]) -> dict[str, str]:
        """Map these nodes, and all their aliases, to the node that each is merged into."""
        members, asked = {id: id for id in ids}, ids
        for _ in range(_ALIAS_DEPTH):
            if not (rows := await self._database.rows(SQL["other_names"], asked)):
                break
            members |= {alias: members[name] for alias, name in rows}
            asked = [row[0] for row in rows]
        return members


def _back(side: dict[str, GraphEdge | None], id: str) -> tuple[list[str], list[GraphEdge]]:
    """Trace one side of a search from a node back to its start. Return the nodes, without that node, and the edges."""
    ids, edges = [], []
    while edge := side[id]:
        id = edge.source if edge.target == id else edge.target
        ids.append(id)
        edges.append(edge)
    return ids, edges
