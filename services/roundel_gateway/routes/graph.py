"""The knowledge graph."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from roundel_contracts.graph import GraphNode, GraphSummary, NodeType, Subgraph
from roundel_contracts.recall import MAX_QUERY_CHARS
from roundel_contracts.requests.graph import FindPath, GetGraphContext, GetNeighbours, SearchGraph, SummariseGraph
from roundel_contracts.views import Page
from roundel_gateway.dependencies import Limit, Viewer, ask, reply

router = APIRouter(prefix="/v1/graph", tags=["graph"])

Node = Annotated[str, Query(min_length=1, max_length=1000, description="A node's id, or any of its names.")]
Text = Annotated[str, Query(max_length=MAX_QUERY_CHARS)]


@router.get("", response_model=GraphSummary)
async def summarise_graph(ctx: Viewer) -> Response:
    """Count the documents and runs that the graph was built from, and those still to be read."""
    return reply(await ask(ctx, SummariseGraph(workspace=ctx.workspace)))


@router.get("/nodes", response_model=Page[GraphNode])
async def search_graph(
    ctx: Viewer,
    query: Text = "",
    type: NodeType | None = None,
    limit: Limit = 100,
    after: Annotated[int, Query(ge=0, le=100_000, description="The `next` of the page before.")] = 0,
) -> Response:
    """Find the nodes whose names best match a query, or without one the most mentioned."""
    search = SearchGraph(workspace=ctx.workspace, query=query, type=type, limit=limit, after=after)
    return reply(await ask(ctx, search))


@router.get("/neighbours", response_model=Subgraph)
async def get_neighbours(
    ctx: Viewer, node: Node, hops: Annotated[int, Query(ge=1, le=3)] = 1, limit: Limit = 50
) -> Response:
    """Get a node, followed by the neighbours that its heaviest edges lead to."""
    return reply(await ask(ctx, GetNeighbours(workspace=ctx.workspace, node=node, hops=hops, limit=limit)))


@router.get("/context", response_model=Subgraph)
async def get_graph_context(ctx: Viewer, query: Text, limit: Limit = 50) -> Response:
    """Get the subgraph within two hops of the nodes that a text names."""
    return reply(await ask(ctx, GetGraphContext(workspace=ctx.workspace, query=query, limit=limit)))


@router.get("/path", response_model=Subgraph)
async def find_path(ctx: Viewer, source: Node, target: Node) -> Response:
    """Find a shortest path, ignoring edge direction. It is empty if there is none of up to eight edges."""
    return reply(await ask(ctx, FindPath(workspace=ctx.workspace, source=source, target=target)))
