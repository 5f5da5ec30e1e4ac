"""The events of a workspace's knowledge graph. They hold no content."""

from roundel_contracts.conversation import Usage
from roundel_contracts.events.payload import Payload

GRAPH = "memory-graph"
"""The `target` of its model calls in usage."""


def stream_of(workspace: str) -> str:
    return f"graph_{workspace}"


class GraphAsked(Payload, type="graph.asked"):
    """A model was asked what a document or a run holds."""

    model: str
    usage: Usage
