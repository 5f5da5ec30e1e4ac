"""Handles the queries on the graph."""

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
"""The share of a node's name that a text must contain to count as naming it."""
_SEEDS = 5
_NODES_PER_PASSAGE = 10
_LINES_PER_PASSAGE = 15


class GraphHandlers:
    def __init__(self, runtime: Runtime, slots: ModelSlots) -> None:
        self._database = runtime.database
        self._runs = runs_projection(runtime)
        self._builder = GraphBuilder(runtime, slots)
        self.handlers: Handlers = {
            SummariseGraph: self.summarise,
            SearchGraph: self.search,
            GetNeighbours: self.neighbours,
            GetGraphContext: self.context,
            FindPath: self.path,
        }
        self.periodic_tasks: tuple[tuple[float, PeriodicJob], ...] = (
            (2, self._runs.trail),
            (1, self._builder.by_rules),
            (1, self._builder.by_model),
        )
        if runtime.settings.encryption_keys:  # What was read from runs before then is in the clear.
            self.periodic_tasks += ((86400, lambda: runtime.database.rows(SQL["drop_runs_that_were_read"])),)

    async def summarise(self, query: SummariseGraph) -> GraphSummary:
        await self._up_to_date(query.workspace)
        config = self._builder.config
        wanted = (config.documents, config.runs != "none", config.model is not None, config.calls_per_day)
        (row,) = await self._database.rows(SQL["summary"], query.workspace, *wanted)
        return GraphSummary(**row)

    async def search(self, query: SearchGraph) -> Page[GraphNode]:
        graph, start = await self._up_to_date(query.workspace), query.after or 0
        ids = (await graph.search(query.query, query.type, start + query.limit + 1))[start:]
        more = str(start + query.limit) if ids[query.limit :] else None
        return Page[GraphNode](items=await graph.nodes(ids[: query.limit]), next=more)

    async def neighbours(self, query: GetNeighbours) -> Subgraph:
        graph = await self._up_to_date(query.workspace)
        return await graph.around([await graph.find(query.node)], query.hops, query.limit)

    async def context(self, query: GetGraphContext) -> Subgraph:
        graph = await self._up_to_date(query.workspace)
        return await graph.around(await graph.search(query.query, None, _SEEDS, _NAMED_SHARE), 2, query.limit)

    async def path(self, query: FindPath) -> Subgraph:
        graph = await self._up_to_date(query.workspace)
        return await graph.path(await graph.find(query.source), await graph.find(query.target))

    async def passages(self, workspace: str, query: str, limit: int) -> list[Passage]:
        """Describe two hops from each node that the query names, for a step's context. No edge appears twice."""
        if not query.strip():
            return []
        await self._builder.extract_batch(workspace)
        graph, passages, described = GraphReader(self._database, workspace), [], set[str]()
        for seed in await graph.search(query, None, limit, _NAMED_SHARE):
            around = await graph.around([seed], 2, _NODES_PER_PASSAGE)
            if lines := [line for line in _lines(around) if line not in described][:_LINES_PER_PASSAGE]:
                passages.append(Passage(kind="graph", source=around.nodes[0].name, text="\n".join(lines)))
                described.update(lines)
        return passages

    async def _up_to_date(self, workspace: str) -> GraphReader:
        """Wait briefly for new documents and finished runs to be extracted, and return a reader of the graph."""
        await self._runs.catch_up()
        stop = monotonic() + _SETTLE_SECONDS
        while await self._builder.extract_batch(workspace) and monotonic() < stop:
            pass
        return GraphReader(self._database, workspace)


def _lines(around: Subgraph) -> list[str]:
    names = {node.id: f'{node.type} "{node.name}"' for node in around.nodes}
    return [f"{names[edge.source]} {edge.relation.replace('_', ' ')} {names[edge.target]}." for edge in around.edges]
