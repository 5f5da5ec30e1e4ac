"""The events of a workspace's knowledge graph. They hold no content."""

from roundel_contracts.conversation import Usage
from roundel_contracts.events.payload import Payload

GRAPH = "memory-graph"
"""The `target` under which usage reports list the graph's model calls."""


def stream_of(workspace: str) -> str:
    return f"graph_{workspace}"


class GraphAsked(Payload, type="graph.asked"):
    """A model was asked to extract entities from a document or a run."""

    model: str
    usage: Usage
