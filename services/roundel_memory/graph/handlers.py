"""Answers the queries on the graph."""

from time import monotonic

from roundel_bus.responder import Handlers
from roundel_contracts.graph import GraphNode, GraphSummary, Subgraph
from roundel_contracts.recall import Passage
from roundel_contracts.requests.graph import FindPath, GetGraphContext, GetNeighbours, SearchGraph, SummariseGraph
from roundel_contracts.views import Page
from roundel_memory.graph.builder import GraphBuilder
from roundel_memory.graph.sources import SQL, runs_projection
from roundel_memory.graph.traversal import GraphReader
from roundel_service.model_slots import ModelSlots
from roundel_service.periodic import PeriodicJob
from roundel_service.runtime import Runtime

_SETTLE_SECONDS = 2
_NAMED_SHARE = 0.6
"""A text names a node if it has this much of its name."""
_SEEDS = 5
_NODES_A_PASSAGE = 10
_LINES_A_PASSAGE = 15


class GraphHandlers:
    def __init__(self, runtime: Runtime, slots: ModelSlots) -> None:
        self._database = runtime.database
        self._runs = runs_projection(runtime)
        self._drawer = GraphBuilder(runtime, slots)
        self.handlers: Handlers = {
            SummariseGraph: self.summarise,
            SearchGraph: self.search,
            GetNeighbours: self.neighbours,
            GetGraphContext: self.context,
            FindPath: self.path,
        }
        self.chores: tuple[tuple[float, PeriodicJob], ...] = (
            (2, self._runs.trail),
            (1, self._drawer.by_rules),
            (1, self._drawer.by_model),
        )
        if runtime.settings.encryption_keys:  # What was read from runs before then is in the clear.
            self.chores += ((86400, lambda: runtime.database.rows(SQL["drop_runs_that_were_read"])),)

    async def summarise(self, query: SummariseGraph) -> GraphSummary:
        await self._settled(query.workspace)
        config = self._drawer.config
        wanted = (config.documents, config.runs != "none", config.model is not None, config.calls_per_day)
        (row,) = await self._database.rows(SQL["summary"], query.workspace, *wanted)
        return GraphSummary(**row)

    async def search(self, query: SearchGraph) -> Page[GraphNode]:
        graph, start = await self._settled(query.workspace), query.after or 0
        ids = (await graph.search(query.query, query.type, start + query.limit + 1))[start:]
        more = str(start + query.limit) if ids[query.limit :] else None
        return Page[GraphNode](items=await graph.nodes(ids[: query.limit]), next=more)

    async def neighbours(self, query: GetNeighbours) -> Subgraph:
        graph = await self._settled(query.workspace)
        return await graph.around([await graph.find(query.node)], query.hops, query.limit)

    async def context(self, query: GetGraphContext) -> Subgraph:
        graph = await self._settled(query.workspace)
        return await graph.around(await graph.search(query.query, None, _SEEDS, _NAMED_SHARE), 2, query.limit)

    async def path(self, query: FindPath) -> Subgraph:
        graph = await self._settled(query.workspace)
        return await graph.path(await graph.find(query.source), await graph.find(query.target))

    async def passages(self, workspace: str, query: str, limit: int) -> list[Passage]:
        """For a step's context: two hops from each node that the query names, with no edge told twice."""
        if not query.strip():
            return []
        await self._drawer.round(workspace)
        graph, passages, told = GraphReader(self._database, workspace), [], set[str]()
        for seed in await graph.search(query, None, limit, _NAMED_SHARE):
            around = await graph.around([seed], 2, _NODES_A_PASSAGE)
            if lines := [line for line in _lines(around) if line not in told][:_LINES_A_PASSAGE]:
                passages.append(Passage(kind="graph", source=around.nodes[0].name, text="\n".join(lines)))
                told.update(lines)
        return passages

    async def _settled(self, workspace: str) -> GraphReader:
        """With what was ingested or has ended just now, unless that is too much to wait for."""
        await self._runs.catch_up()
        stop = monotonic() + _SETTLE_SECONDS
        while await self._drawer.round(workspace) and monotonic() < stop:
            pass
        return GraphReader(self._database, workspace)


def _lines(around: Subgraph) -> list[str]:
    names = {node.id: f'{node.type} "{node.name}"' for node in around.nodes}
    return [f"{names[edge.source]} {edge.relation.replace('_', ' ')} {names[edge.target]}." for edge in around.edges]
