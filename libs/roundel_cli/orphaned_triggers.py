"""Finds the triggers that have no file in a project, and which of them this project's `roundel dev` stored."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from roundel_cli.terminal.output import print_status
from roundel_contracts.definitions import Agent, Team, starts_itself
from roundel_contracts.origins import ProjectFiles
from roundel_contracts.views import Applied, StoredDefinition


def find_orphaned(stored: Iterable[StoredDefinition], project: ProjectFiles) -> list[StoredDefinition]:
    """The workflows whose triggers still start runs, though no file of the project defines them."""
    defined = set(project.names.values())
    return [
        each
        for each in stored
        if starts_itself(each.definition) and not each.retired and each.name not in defined
        if not (each.origin and each.origin.project == project.id)  # Its file is only broken.
    ]


def is_from_this_project(
    orphaned: StoredDefinition, in_files: Sequence[StoredDefinition], project: ProjectFiles, *, own_database: bool
) -> bool:
    """Whether a workflow that some `roundel dev` stored is this project's, though its origin does not say so.

    Either the project's folder has moved, with the database inside it, or the workflow has no recorded origin.
    """
    if orphaned.origin:
        folder = Path(orphaned.origin.project)
        return own_database and folder.is_absolute() and not folder.exists()
    if project.broken:  # Any of those may be its file.
        return False
    return own_database or any(_unnamed(each.definition) == _unnamed(orphaned.definition) for each in in_files)


def warning(orphaned: StoredDefinition) -> str:
    return (
        f"The workflow {orphaned.name} has no file here, and its trigger still starts runs, "
        "since it may have been stored from elsewhere. "
        f"If you renamed or removed its file, stop it with `roundel definitions delete {orphaned.name}`."
    )


def print_retired(applied: Iterable[Applied]) -> None:
    for each in applied:
        if each.retired:
            print_status(
                f"Retired the trigger of {each.name}, which no file defines any more. Its versions and open runs stay."
            )


def _unnamed(definition: Agent | Team) -> bytes:
    return definition.model_copy(update={"name": "unnamed"}).to_bytes()
