"""The knowledge graph."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, StrictBool

from roundel_contracts.base import Contract, Name, StrictContract

NodeType: TypeAlias = Literal["document", "concept", "person", "task", "decision", "error", "run"]


class GraphConfig(StrictContract):
    model: Name | None = None
    """One of `models`, which adds to what the rules find. It costs a call for each run and each 8,000 characters."""
    calls_per_day: Annotated[int, Field(ge=1, le=10**9, strict=True)] = 1000
    """Of that model, for each workspace and day in UTC. What is left is read on the next."""
    documents: StrictBool = True
    runs: Literal["using_memory", "all", "none"] = "using_memory"
    """Which finished runs are taken in."""


class GraphNode(Contract):
    id: str
    type: NodeType
    name: str
    aliases: tuple[str, ...] = ()
    """Its other names."""
    weight: int
    """How often it is mentioned."""
    sources: int
    """In how many documents and runs."""


class GraphEdge(Contract):
    source: str
    target: str
    relation: str
    weight: int
    """How often it was found."""


class Subgraph(Contract):
    nodes: tuple[GraphNode, ...] = ()
    edges: tuple[GraphEdge, ...] = ()


class GraphSummary(Contract):
    documents: int
    runs: int
    pending: int
    """Documents and runs that the rules or the model have yet to read."""
    failed: int
    """Those that the model could not read. What the rules found in them is in the graph."""
    capped: bool = False
    """True if the model has had its `calls_per_day`, so that it reads no more until tomorrow."""
    last_error: str | None = None
