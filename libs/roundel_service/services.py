"""What a service is, and how the installed ones are found."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING

from roundel_contracts.entry_points import EntryPointGroup

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from roundel_service.runtime import Runtime


@dataclass(frozen=True)
class Service:
    """A service, as an entry point declares it."""

    name: str
    port: int
    """The port that the service listens on by default."""
    order: int
    """The start order within one process: lower numbers start first and drain last."""
    migrations: Path
    serve: "Callable[[Runtime], AbstractAsyncContextManager[ASGIApp | None]]"
    """A context manager that works while it is entered and drains as it is left. It may yield an ASGI app."""
    needs: tuple[str, ...] = ()
    """The settings that the service requires, besides the URLs of Postgres and NATS."""
    projections: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The tables of each projection that can be emptied and rebuilt from the log."""
    prepare: Callable[[], None] = lambda: None
    """A function to call before the process has an event loop, a thread or a connection."""
    encrypted: tuple[str, ...] = ()
    """The columns that the service writes with `encrypt`, each as `table.column`."""


def service_names() -> list[str]:
    return sorted(entry_points(group=EntryPointGroup.SERVICES).names)


def load_services(*names: str) -> list[Service]:
    found = entry_points(group=EntryPointGroup.SERVICES)
    return sorted((found[name].load() for name in names or found.names), key=lambda service: service.order)
