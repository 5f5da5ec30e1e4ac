"""Stores the definitions of a running `roundel dev`, each when its own file changes."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from roundel_cli.commands.project import show, triggers_without_a_file
from roundel_cli.terminal.output import say, warn
from roundel_contracts.access import DEFAULT_WORKSPACE, Caller
from roundel_contracts.base import Json
from roundel_contracts.problems import Flaw, Refused
from roundel_contracts.requests import ApplyDefinitions, ListDefinitions, ListTools, ValidateDefinitions
from roundel_contracts.requests.plugins import ListPlugins
from roundel_project.definitions import Definitions, read_definitions
from roundel_project.extensions import model_choices
from roundel_service.runtime import Runtime

_CALLER = Caller(workspace=DEFAULT_WORKSPACE, principal="dev")


class Storer:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._stored: dict[str, Json] = {}
        """By file. To store one again unchanged would undo a deletion or an edit that was made over HTTP."""
        self._warned: set[str] = set()

    async def store_what_changed(self) -> list[str]:
        """Gives the names of those. One with a problem keeps its last good version, and holds up no other."""
        ask = self._runtime.asker.ask
        found = await self._read()
        in_files = found.documents
        self._stored = {each.file: self._stored[each.file] for each in found.sources if each.file in self._stored}
        while self._stored and found.sources:  # A change to one file, or to the tools, can spoil another.
            validation = await ask(ValidateDefinitions(workspace=DEFAULT_WORKSPACE, documents=found.documents))
            if validation.valid:
                break
            await self._set_aside(found, validation.errors)
        found.sources = [each for each in found.sources if each.document.value != self._stored.get(each.file)]
        names = await self._apply(found)
        if not found.errors:
            await self._warn_of_triggers(in_files)
        return names

    async def _read(self) -> Definitions:
        self._runtime.tools_changed.clear()
        found = await asyncio.to_thread(read_definitions, self._runtime.settings.project)
        if found.foreign:
            tools = [tool.name for tool in (await self._runtime.asker.ask(ListTools())).items]
            found.adapt(tools, model_choices(self._runtime.configuration.models))
        show(found.errors, found.warnings)
        return found

    async def _apply(self, found: Definitions) -> list[str]:
        while found.sources:
            try:
                applied = await self._runtime.asker.ask(ApplyDefinitions(caller=_CALLER, documents=found.documents))
            except Refused as refused:
                if refused.code != "invalid_definition":
                    raise
                await self._set_aside(found, refused.problem.errors)
                continue
            names = [each.name for each in applied.items]
            self._stored = {file: it for file, it in self._stored.items() if it["name"] not in names}  # Overwritten.
            self._stored |= {each.file: each.document.value for each in found.sources}
            if changed := [f"{each.name} (version {each.version})" for each in applied.items if each.changed]:
                say(f"Stored {', '.join(changed)}")
            return names
        return []

    async def _set_aside(self, found: Definitions, flaws: Sequence[Flaw]) -> None:
        from roundel_cli.commands.plugin_applying import advice

        errors = found.locate(flaws)
        show(errors)
        with suppress(Refused):
            plugins = (await self._runtime.asker.ask(ListPlugins(workspace=DEFAULT_WORKSPACE, limit=1000))).items
            for line in await asyncio.to_thread(list, advice(self._runtime.settings.project, found, errors, plugins)):
                say(line)
        found.sources = [source for source in found.sources if all(e.file != source.file for e in errors)]

    async def _warn_of_triggers(self, in_files: Sequence[Json]) -> None:
        warnings: set[str] = set()
        after: str | None = ""
        while after is not None:
            page = await self._runtime.asker.ask(ListDefinitions(workspace=DEFAULT_WORKSPACE, after=after))
            from_files = [each for each in page.items if each.stored_by == _CALLER.principal]
            warnings.update(triggers_without_a_file(from_files, in_files))
            after = page.next
        for warning in sorted(warnings - self._warned):
            warn(warning)
        self._warned = warnings
