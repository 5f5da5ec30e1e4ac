"""Tools that measure a Python repository. Every worker imports `tools` and `reports`; the rest loads on demand."""

from pathlib import Path

DEFINITIONS = Path(__file__).with_name("definitions")
"""The built-in teams that use the analyzers, with their agents."""
