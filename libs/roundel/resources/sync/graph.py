# Generated from libs/roundel/resources/graph.py by `make format`. Do not edit.
"""`client.graph`. A node is named by its id, or by any of its names."""

from collections.abc import Iterator

from roundel.calls import ApiCall
from roundel.resources.sync.transport import Transport
from roundel_contracts.graph import GraphNode, GraphSummary, NodeType, Subgraph
from roundel_contracts.views import Page


class GraphResource:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def summary(self) -> GraphSummary:
        """Fetch the knowledge graph's size and status."""
        return self._transport.send(ApiCall("GET", "/v1/graph", GraphSummary))

    def search(self, query: str = "", *, type: NodeType | None = None) -> Iterator[GraphNode]:
        """Search the graph's nodes, the best first. With no query, the most mentioned come first."""
        return self._transport.pages(ApiCall("GET", "/v1/graph/nodes", Page[GraphNode], {"query": query, "type": type}))

    def neighbours(self, node: str, *, hops: int = 1, limit: int = 50) -> Subgraph:
        """Fetch the part of the graph that lies within `hops` of a node."""
        return self._transport.send(
            ApiCall("GET", "/v1/graph/neighbours", Subgraph, {"node": node, "hops": hops, "limit": limit})
        )

    def context(self, query: str, *, limit: int = 50) -> Subgraph:
        """Fetch the part of the graph that lies within two hops of the nodes that a text names."""
        return self._transport.send(ApiCall("GET", "/v1/graph/context", Subgraph, {"query": query, "limit": limit}))

    def path(self, source: str, target: str) -> Subgraph:
        """Find a shortest path between two nodes, in order. The result is empty if there is no path."""
        return self._transport.send(ApiCall("GET", "/v1/graph/path", Subgraph, {"source": source, "target": target}))
