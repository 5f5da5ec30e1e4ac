"""The knowledge graph."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, StrictBool

from roundel_contracts.base import Contract, Name, StrictContract

NodeType: TypeAlias = Literal["document", "concept", "person", "task", "decision", "error", "run"]


class GraphConfig(StrictContract):
    model: Name | None = None
    """A model from `models` that adds to what the rules extract, at one call for each run and 8,000 characters."""
    calls_per_day: Annotated[int, Field(ge=1, le=10**9, strict=True)] = 1000
    """The most model calls for each workspace and UTC day. Remaining work waits for the next day."""
    documents: StrictBool = True
    runs: Literal["using_memory", "all", "none"] = "using_memory"
    """Which finished runs are added to the graph."""


class GraphNode(Contract):
    id: str
    type: NodeType
    name: str
    aliases: tuple[str, ...] = ()
    """The node's other names."""
    weight: int
    """How often the node is mentioned."""
    sources: int
    """How many documents and runs mention the node."""


class GraphEdge(Contract):
    source: str
    target: str
    relation: str
    weight: int
    """How often the relation was found."""


class Subgraph(Contract):
    nodes: tuple[GraphNode, ...] = ()
    edges: tuple[GraphEdge, ...] = ()


class GraphSummary(Contract):
    documents: int
    runs: int
    pending: int
    """Documents and runs that the rules or the model have yet to read."""
    failed: int
    """How many documents and runs the model could not read. The graph has what the rules found in them."""
    capped: bool = False
    """True if the model has reached `calls_per_day`, and reads no more until tomorrow."""
    last_error: str | None = None
