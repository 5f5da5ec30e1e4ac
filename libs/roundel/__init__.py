"""Roundel's SDK: clients of the HTTP API, and `@tool` for your own tools."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from roundel.async_client import AsyncClient
    from roundel.client import Client
    from roundel.definitions import Agent, Team
    from roundel.errors import ApiError, IngestionFailed, OutputMismatch, RoundelError, RunFailed, Unreachable
    from roundel.files import File
    from roundel.resources.runs import AsyncRun
    from roundel.resources.sync.runs import Run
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
    "IngestionFailed",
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


_MODULES = {
    "roundel.async_client": ("AsyncClient",),
    "roundel.client": ("Client",),
    "roundel.definitions": ("Agent", "Team"),
    "roundel.errors": ("ApiError", "IngestionFailed", "OutputMismatch", "RoundelError", "RunFailed", "Unreachable"),
    "roundel.files": ("File",),
    "roundel.resources.runs": ("AsyncRun",),
    "roundel.resources.sync.runs": ("Run",),
    "roundel.strategies": ("strategy",),
    "roundel.tools": ("NOT_DONE", "UNKNOWN", "ToolContext", "ToolError", "UnknownOutcome", "tool"),
    "roundel.workflows": ("Rejected", "StepFailed", "WorkflowContext", "WorkflowError", "workflow"),
    "roundel_contracts.conversation": ("Delta",),
    "roundel_contracts.reviews": ("Ballot",),
}


def __getattr__(name: str) -> Any:
    """Import an export on first use, so that a file of tools does not pay for an HTTP client."""
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'roundel' has no attribute {name!r}")
