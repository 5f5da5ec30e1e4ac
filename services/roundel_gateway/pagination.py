"""Cursor pagination for SQL queries."""

from collections.abc import Callable
from typing import TypeVar

from roundel_contracts.base import Contract
from roundel_contracts.views import Page
from roundel_store.database import Row

T = TypeVar("T", bound=Contract)


def page_of(kind: type[Page[T]], rows: list[Row], limit: int, cursor: str, item: Callable[..., T]) -> Page[T]:
    """Build a page from a query that fetched `limit` + 1 rows. The extra row shows that another page follows."""
    next = str(rows[limit - 1][cursor]) if len(rows) > limit else None
    return kind(items=tuple(item(**row) for row in rows[:limit]), next=next)
