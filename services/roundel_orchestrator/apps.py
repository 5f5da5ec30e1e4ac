"""How an application, such as the composer, runs inside the orchestrator without being imported by it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points

from roundel_bus.responder import Handlers
from roundel_contracts.entry_points import EntryPointGroup
from roundel_orchestrator.catalogs import ToolCatalog
from roundel_orchestrator.definitions.commands import DefinitionCommands
from roundel_orchestrator.definitions.pins import DefinitionPinner, TargetResolver
from roundel_service.erasures import Forget
from roundel_service.periodic import PeriodicJob
from roundel_service.runtime import Runtime


@dataclass(frozen=True)
class AppHooks:
    """What the orchestrator calls in a started application."""

    handlers: Handlers
    """The requests that the application answers, on any replica."""
    update_projections: PeriodicJob
    """Called every few seconds."""
    erase: Forget
    """Deletes the application's copies of an erased run."""
    resolve_target: TargetResolver


@dataclass(frozen=True)
class OrchestratorApp:
    """The object that an entry point of `roundel.orchestrator_apps` names."""

    start: Callable[[Runtime, DefinitionCommands, ToolCatalog, DefinitionPinner], AppHooks]
    projections: Mapping[str, tuple[str, ...]]
    """Added to the orchestrator's `Service.projections`."""
    encrypted: tuple[str, ...]
    """Added to the orchestrator's `Service.encrypted`."""


def installed_apps() -> list[OrchestratorApp]:
    return [entry.load() for entry in entry_points(group=EntryPointGroup.ORCHESTRATOR_APPS)]
