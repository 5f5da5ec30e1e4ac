"""Stands for a pager and a help desk."""

from collections import Counter
from typing import Any

from roundel import tool


@tool(effect="idempotent")
def page(ticket: int) -> str:
    """Page whoever is on call."""
    return "paged"


@tool(effect="idempotent")
def file_ticket(ticket: int, queue: str) -> str:
    """Put a ticket in a queue."""
    return queue


@tool(effect="read")
def tally(results: list[dict[str, Any]]) -> dict[str, Any]:
    """Count where the tickets went, and name those that went nowhere."""
    counts = Counter(each["output"] for each in results if each["success"])
    return {**counts, "unsorted": [each["index"] for each in results if not each["success"]]}
