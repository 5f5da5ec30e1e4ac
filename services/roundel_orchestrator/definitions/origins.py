"""Records each definition's source file, and retires triggers whose file is gone. These functions are pure."""

from collections.abc import Collection, Sequence

from roundel_contracts.definitions import Agent, Team, code_of, starts_itself
from roundel_contracts.events import Payload
from roundel_contracts.events.workspace import DefinitionClaimed, DefinitionStored, TriggerRetired
from roundel_contracts.origins import Origin, ProjectFiles
from roundel_contracts.views import Applied
from roundel_orchestrator.definitions.store import WorkspaceDefinitions


def with_origins(
    events: Sequence[Payload], definitions: Sequence[Agent | Team], stored: WorkspaceDefinitions, project: ProjectFiles
) -> list[Payload]:
    """Add each definition's source file to its event, and record the file of unchanged definitions that moved."""
    files = {name: file for file, name in project.names.items()}
    files |= {each.name: code.file for each in definitions if (code := code_of(each))}  # A file may have several.
    origins = {
        each.name: Origin(project=project.id, file=files[each.name])
        for each in definitions
        if each.name in files and not stored.plugin_of(each.name)
    }
    marked = [
        event.model_copy(update={"origin": origins.pop(event.definition.name, None)})
        if isinstance(event, DefinitionStored)
        else event
        for event in events
    ]
    moved = {name: origin for name, origin in origins.items() if stored[name].origin != origin}
    return [*marked, *(DefinitionClaimed(name=name, origin=origin) for name, origin in moved.items())]


def retirements(
    definitions: Sequence[Agent | Team], stored: WorkspaceDefinitions, project: ProjectFiles, adopted: Collection[str]
) -> tuple[list[Payload], list[Applied]]:
    """Retire each trigger that belongs to the project, or is in `adopted`, and that no file defines any more."""
    defined = {*project.names.values(), *(each.name for each in definitions)}
    lost = [
        each
        for name, each in stored.items()
        if name not in defined and starts_itself(each.definition) and not each.retired and not stored.plugin_of(name)
        if name in adopted or (each.origin and each.origin.project == project.id)
        if not (each.origin and each.origin.file in project.broken)
    ]
    applied = [Applied(name=each.name, version=each.version, changed=False, retired=True) for each in lost]
    return [TriggerRetired(name=each.name) for each in lost], applied
