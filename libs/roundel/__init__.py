"""Roundel's SDK: clients of the HTTP API, and `@tool` for your own tools."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from roundel.async_client import AsyncClient, AsyncRun
    from roundel.building import Agent, Team
    from roundel.client import Client, Run
    from roundel.errors import ApiError, OutputMismatch, RoundelError, RunFailed, Unreachable
    from roundel.files import File
    from roundel.strategies import strategy
    from roundel.tools import NOT_DONE, UNKNOWN, ToolContext, ToolError, UnknownOutcome, tool
    from roundel.workflows import Rejected, StepFailed, WorkflowContext, WorkflowError, workflow
    from roundel_contracts.conversation import Delta
    from roundel_contracts.reviews import Ballot

__all__ = [
    "NOT_DONE",
    "UNKNOWN",
    "Agent",
    "ApiError",
    "AsyncClient",
    "AsyncRun",
    "Ballot",
    "Client",
    "Delta",
    "File",
    "OutputMismatch",
    "Rejected",
    "RoundelError",
    "Run",
    "RunFailed",
    "StepFailed",
    "Team",
    "ToolContext",
    "ToolError",
    "UnknownOutcome",
    "Unreachable",
    "WorkflowContext",
    "WorkflowError",
    "strategy",
    "tool",
    "workflow",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that a file of tools does not pay for an HTTP client."""
    for module in (
        (
            "errors",
            "building",
            "tools",
            "files",
            "workflows",
            *(["strategies"] if name == "strategy" else ["handling", "client", "async_client"]),
        )
        if name in __all__
        else ()
    ):
        if (found := getattr(import_module(f"roundel.{module}"), name, None)) is not None:
            return found
    raise AttributeError(f"module 'roundel' has no attribute {name!r}")
