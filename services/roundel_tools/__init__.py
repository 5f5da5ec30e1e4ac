"""Executes tool calls, through the six-stage pipeline. A write is claimed first, and never repeated unasked."""
