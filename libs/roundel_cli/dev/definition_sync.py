"""Stores the definitions of a running `roundel dev`, each when its own file changes."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from roundel_cli import orphaned_triggers
from roundel_cli.commands.project import print_edit_notices, print_findings
from roundel_cli.terminal.output import print_status, print_warning
from roundel_contracts.access import DEFAULT_WORKSPACE, Caller
from roundel_contracts.base import Json
from roundel_contracts.events.workspace import KeyIssued
from roundel_contracts.origins import ProjectFiles
from roundel_contracts.problems import Flaw, Refused
from roundel_contracts.requests import ApplyDefinitions, ListDefinitions, ListTools, ValidateDefinitions
from roundel_contracts.requests.plugins import ListPlugins
from roundel_contracts.views import StoredDefinition
from roundel_project.contexts import model_choices
from roundel_project.definitions import ProjectDefinitions, read_definitions
from roundel_project.workflows import add_listed
from roundel_service.runtime import Runtime
from roundel_values.json_values import as_text

_CALLER = Caller(workspace=DEFAULT_WORKSPACE, principal="dev")


class DefinitionSync:
    def __init__(self, runtime: Runtime, *, own_database: bool) -> None:
        self._runtime = runtime
        self._own_database = own_database
        """True if the database is inside the project's folder, and so serves no other project's `roundel dev`."""
        self._project: ProjectFiles | None = None
        self._defined: set[str] = set()
        """Every name that a file has defined since the start."""
        self._stored: dict[str, Json] = {}
        """The document last stored from each file, so that only those that change are sent."""
        self._starting = True
        """True until the first sync. After it, a saved file overrides an earlier deletion of its definition."""
        self._warned: set[str] = set()

    async def store_changes(self) -> list[str]:
        """Store changed definitions and return their names. A broken one keeps its last version and blocks no other."""
        ask = self._runtime.asker.ask
        found = await self._read()
        project = found.files_of(self._runtime.settings.project, self._runtime.configuration.name)
        if self._project and self._project.id != project.id:  # Its triggers have to be told of its new name.
            self._stored.clear()
        self._project = project
        self._defined.update(project.names.values())
        self._stored = {each.file: self._stored[each.file] for each in found.sources if each.file in self._stored}
        while self._stored and found.sources:  # A change to one file, or to the tools, can spoil another.
            validation = await ask(ValidateDefinitions(workspace=DEFAULT_WORKSPACE, documents=found.documents))
            if validation.valid:
                break
            await self._skip_invalid(found, validation.errors)
        found.sources = [  # As text, since 10.5 and 10.50 are equal as values.
            each for each in found.sources if as_text(each.document.value) != as_text(self._stored.get(each.file))
        ]
        names = await self._apply(found, project)
        self._starting = False
        await self._retire_orphaned_triggers(_with_broken(project, found))
        return names

    async def _read(self) -> ProjectDefinitions:
        self._runtime.tools_changed.clear()
        found = await asyncio.to_thread(read_definitions, self._runtime.settings.project)
        add_listed(found, self._runtime.settings.project, self._runtime.workflows)
        if found.foreign:
            tools = [tool.name for tool in (await self._runtime.asker.ask(ListTools())).items]
            found.adapt(tools, model_choices(self._runtime.configuration.models))
        print_findings(found.errors, found.warnings)
        return found

    async def _apply(self, found: ProjectDefinitions, project: ProjectFiles) -> list[str]:
        while True:
            command = ApplyDefinitions(
                caller=_CALLER,
                documents=found.documents,
                project=_with_broken(project, found),
                keep_edits=True,
                keep_deletions=self._starting,
            )
            try:
                applied = await self._runtime.asker.ask(command)
            except Refused as refused:
                if refused.code != "invalid_definition":
                    raise
                await self._skip_invalid(found, refused.problem.errors)
                continue
            names = [each.name for each in applied.items if not each.retired and each.kept != "deletion"]
            self._stored = {file: it for file, it in self._stored.items() if it["name"] not in names}  # Overwritten.
            self._stored |= {each.file: each.document.value for each in found.sources}
            if changed := [f"{each.name} (version {each.version})" for each in applied.items if each.changed]:
                print_status(f"Stored {', '.join(changed)}")
            orphaned_triggers.print_retired(applied.items)
            print_edit_notices(applied.items)
            return names

    async def _skip_invalid(self, found: ProjectDefinitions, flaws: Sequence[Flaw]) -> None:
        from roundel_cli.project_plugins import advice

        errors = found.locate(flaws)
        print_findings(errors)
        found.errors += errors
        with suppress(Refused):
            plugins = (await self._runtime.asker.ask(ListPlugins(workspace=DEFAULT_WORKSPACE, limit=1000))).items
            for line in await asyncio.to_thread(list, advice(self._runtime.settings.project, found, errors, plugins)):
                print_status(line)
        found.sources = [source for source in found.sources if all(e.file != source.file for e in errors)]

    async def _retire_orphaned_triggers(self, project: ProjectFiles) -> None:
        """Retire the triggers with no file or origin here that are surely this project's, and warn of the others."""
        stored = await self._all_stored()
        orphaned = orphaned_triggers.find_orphaned(stored, project)
        names = set(project.names.values())
        in_files = [each for each in stored if each.name in names]
        by_dev = [each for each in orphaned if each.stored_by == _CALLER.principal]
        adopted = tuple(
            each.name
            for each in by_dev
            if orphaned_triggers.is_from_this_project(each, in_files, project, own_database=self._own_database)
        )
        if adopted and not await self._key_was_named_dev():
            command = ApplyDefinitions(caller=_CALLER, documents=(), project=project, adopted=adopted)
            orphaned_triggers.print_retired((await self._runtime.asker.ask(command)).items)
            orphaned = [each for each in orphaned if each.name not in adopted]
        suspects = self._defined.union(each.name for each in by_dev)
        warnings = {orphaned_triggers.warning(each) for each in orphaned if each.name in suspects}
        for warning in sorted(warnings - self._warned):
            print_warning(warning)
        self._warned = warnings

    async def _all_stored(self) -> list[StoredDefinition]:
        stored: list[StoredDefinition] = []
        after: str | None = ""
        while after is not None:
            page = await self._runtime.asker.ask(ListDefinitions(workspace=DEFAULT_WORKSPACE, after=after))
            stored += page.items
            after = page.next
        return stored

    async def _key_was_named_dev(self) -> bool:
        """True if an API key was ever named `dev`. What it stored cannot be told from what `roundel dev` stored."""
        log, after, more = self._runtime.log, 0, True
        head = await log.head()
        while more:
            records, more = await log.read_log(after, head, types=[KeyIssued.TYPE], workspace=DEFAULT_WORKSPACE)
            if any(
                isinstance(key := it.event().data, KeyIssued) and key.principal == _CALLER.principal for it in records
            ):
                return True
            after = records[-1].position if records else head
        return False


def _with_broken(project: ProjectFiles, found: ProjectDefinitions) -> ProjectFiles:
    """The project, with the files that have been set aside since it was read."""
    return project.model_copy(update={"broken": found.broken})
