"""Workflows in plain Python: `@workflow`, its context, and what runs one against its history."""

from roundel.workflows.context import WorkflowContext
from roundel.workflows.definition import Workflow, workflow
from roundel.workflows.errors import Rejected, StepFailed, WorkflowError

__all__ = ["Rejected", "StepFailed", "Workflow", "WorkflowContext", "WorkflowError", "workflow"]
