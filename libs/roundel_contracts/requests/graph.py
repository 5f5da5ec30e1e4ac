"""The queries on the knowledge graph. A node is named by its id, or by any of its names."""

from roundel_contracts.graph import GraphNode, GraphSummary, NodeType, Subgraph
from roundel_contracts.requests import PageRequest, Request
from roundel_contracts.views import Page


class SummariseGraph(Request[GraphSummary], name="memory.summarise_graph"):
    """What the graph was drawn from, and what is still to come."""

    workspace: str


class SearchGraph(Request[Page[GraphNode]], PageRequest, name="memory.search_graph"):
    """The nodes whose names best match a query. With none, the most mentioned."""

    query: str = ""
    type: NodeType | None = None


class GetNeighbours(Request[Subgraph], name="memory.get_neighbours"):
    """A node, first, and what its heaviest edges lead to."""

    workspace: str
    node: str
    hops: int = 1
    limit: int = 50


class GetGraphContext(Request[Subgraph], name="memory.get_graph_context"):
    """What lies within two hops of the nodes that a text names."""

    workspace: str
    query: str
    limit: int = 50


class FindPath(Request[Subgraph], name="memory.find_path"):
    """A path of the fewest edges, in order. It is empty if there is none."""

    workspace: str
    source: str
    target: str
