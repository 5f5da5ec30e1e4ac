"""The commands and queries of the memory service."""

from roundel_contracts.base import Contract
from roundel_contracts.recalling import Passage, Recall
from roundel_contracts.requests import Request


class Retrieved(Contract):
    passages: tuple[Passage, ...] = ()
    note: str = ""
    """What the reader should know of the search, such as that it was by keyword alone."""


class Retrieve(Request[Retrieved], name="memory.retrieve"):
    """Context for a step of a run. It may be asked more than once."""

    workspace: str
    run: str
    principal: str
    """Who started the run."""
    query: str
    rewrites: tuple[str, ...] = ()
    """Other wordings. For `multi_query` with none, the service makes them by rule."""
    recall: Recall
    snapshot: str | None = None
    """Take a snapshot of the workspace's memories under this id, unless there is one."""
    traceparent: str = ""
