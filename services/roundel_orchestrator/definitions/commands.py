"""The commands that check, store and delete definitions."""

from collections.abc import Callable, Mapping, Sequence

from roundel_contracts.access import Caller
from roundel_contracts.base import Json
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Agent, Definition, Team
from roundel_contracts.events import Payload
from roundel_contracts.events.workspace import DefinitionDeleted, DefinitionStored
from roundel_contracts.problems import Flaw, Refused
from roundel_contracts.records import Head
from roundel_contracts.requests import (
    ApplyDefinitions,
    DeleteDefinition,
    Done,
    ListBuiltInDefinitions,
    ValidateDefinitions,
)
from roundel_contracts.views import Applied, Page, StoredDefinition, Validation
from roundel_core.error_messages import invalid, not_found
from roundel_core.validation import ValidationContext, check_all, names_used
from roundel_orchestrator.catalogs import ModelCatalog, ToolCatalog
from roundel_orchestrator.definitions.origins import retirements, with_origins
from roundel_orchestrator.definitions.store import (
    MAX_DEFINITIONS,
    DefinitionStore,
    WorkspaceDefinitions,
    holder_of,
    stream_of,
    with_references,
)
from roundel_project.contexts import validation_context
from roundel_service.runtime import Runtime
from roundel_service.thread_pool import run_in_thread


class DefinitionCommands:
    """Handles the requests that validate, apply and delete definitions."""

    def __init__(self, runtime: Runtime, store: DefinitionStore, catalog: ToolCatalog, models: ModelCatalog) -> None:
        self._runtime = runtime
        self.models = models
        self._store = store
        self._catalog = catalog

    async def validate(self, query: ValidateDefinitions) -> Validation:
        stored = await self.stored(query.workspace)
        _, flaws = await run_in_thread(
            query.workspace, self.check, query.documents, stored, await self._catalog.refresh()
        )
        return Validation(valid=not flaws, errors=tuple(flaws))

    async def built_in(self, query: ListBuiltInDefinitions) -> Page[Definition]:
        ours = self.validation_context(WorkspaceDefinitions({}, {}), {}).definitions
        return Page[Definition](items=tuple(ours[name] for name in sorted(ours)))

    async def apply(self, command: ApplyDefinitions) -> Page[Applied]:
        if (project := command.project) is None:
            return await self.store(command.caller, lambda stored: command.documents)
        caller, tools = command.caller, await self._catalog.refresh()

        async def decide(head: Head) -> tuple[list[Payload], list[Applied]]:
            stored = await self.stored(caller.workspace)
            definitions = await self._validated(caller.workspace, dict(enumerate(command.documents)), stored, tools)
            superseded = await self._superseded(command, definitions, stored)
            kept = await self._kept_edits(command, definitions, stored, superseded)
            if kept:  # The others have to fit what stays in force.
                rest = {nth: it for nth, it in enumerate(command.documents) if definitions[nth].name not in kept}
                definitions = await self._validated(caller.workspace, rest, stored, tools)
            events, applied = await self._own_store_events(definitions, stored, caller)
            edited = superseded.keys() & stored.keys()
            applied = [it.model_copy(update={"replaced_edit": it.changed and it.name in edited}) for it in applied]
            retiring, retired = retirements(definitions, stored, project, command.adopted)
            events = [*retiring, *with_origins(events, definitions, stored, project)]
            return events, [*applied, *kept.values(), *retired]

        return Page[Applied](items=tuple(await self._runtime.transact(stream_of(caller.workspace), caller, decide)))

    async def store(self, caller: Caller, choose: Callable[[WorkspaceDefinitions], Sequence[Json]]) -> Page[Applied]:
        """Atomically store the documents that `choose` returns, given the workspace's current definitions."""
        tools = await self._catalog.refresh()

        async def decide(head: Head) -> tuple[list[Payload], list[Applied]]:
            stored = await self.stored(caller.workspace)
            definitions = await self._validated(caller.workspace, dict(enumerate(choose(stored))), stored, tools)
            return await self._own_store_events(definitions, stored, caller)

        return Page[Applied](items=tuple(await self._runtime.transact(stream_of(caller.workspace), caller, decide)))

    async def _validated(
        self, workspace: str, documents: Mapping[int, Json], stored: WorkspaceDefinitions, tools: Mapping[str, ToolSpec]
    ) -> list[Agent | Team]:
        """Parse and validate the documents. Each is keyed by its index in the request, which errors name."""
        definitions, flaws = await run_in_thread(workspace, self.check, list(documents.values()), stored, tools)
        if flaws:
            indexes = list(documents)
            placed = [Flaw.at(("definitions", indexes[int(it.path[1])], *it.path[2:]), it.message) for it in flaws]
            raise invalid("invalid_definition", placed)
        return definitions

    async def _superseded(
        self, command: ApplyDefinitions, definitions: Sequence[Agent | Team], stored: WorkspaceDefinitions
    ) -> dict[str, StoredDefinition]:
        """Return the last version from a file of each definition that has been edited or deleted since."""
        names = [each.name for each in definitions if each.name not in stored or not stored[each.name].origin]
        dev = command.caller.principal if command.keep_edits else None  # 0.1.0's `dev` recorded no origins.
        found = await self._store.last_from_files(command.caller.workspace, names, dev)
        return {name: it for name, it in found.items() if name not in stored or stored[name].version > it.version}

    async def _kept_edits(
        self,
        command: ApplyDefinitions,
        definitions: Sequence[Agent | Team],
        stored: WorkspaceDefinitions,
        superseded: Mapping[str, StoredDefinition],
    ) -> dict[str, Applied]:
        """Return the edits and deletions that stay in force because their files have not changed."""
        kept = {}
        for each in definitions:
            name, now = each.name, stored.get(each.name)
            if name not in superseded or not (command.keep_edits if now else command.keep_deletions):
                continue
            in_file = (await with_references(self._runtime.attachments, command.caller.workspace, each)).to_bytes()
            if in_file == superseded[name].definition.to_bytes() and not (now and in_file == now.definition.to_bytes()):
                version = (now or superseded[name]).version
                kept[name] = Applied(name=name, version=version, changed=False, kept="edit" if now else "deletion")
        return kept

    async def _own_store_events(
        self, definitions: Sequence[Agent | Team], stored: WorkspaceDefinitions, caller: Caller
    ) -> tuple[list[Payload], list[Applied]]:
        events, applied = await self.store_events(definitions, stored, caller)
        for each in applied:
            if each.changed:
                _refuse_if_provided(each.name, stored)
        return events, applied

    async def store_events(
        self, definitions: Sequence[Agent | Team], stored: WorkspaceDefinitions, caller: Caller
    ) -> tuple[list[Payload], list[Applied]]:
        """Return the events that store the changed definitions, and a result for every definition."""
        names = {definition.name for definition in definitions}
        if len(names | stored.keys()) > MAX_DEFINITIONS:
            raise Refused(409, "too_many_definitions", f"A workspace holds {MAX_DEFINITIONS}. Delete some.")
        versions = await self._store.last_versions(caller.workspace, names)
        events: list[Payload] = []
        applied = []
        for written in definitions:
            definition = await with_references(self._runtime.attachments, caller.workspace, written)
            old = stored.get(definition.name)
            changed = old is None or old.retired or old.definition.to_bytes() != definition.to_bytes()
            version = versions.get(definition.name, 0) + changed
            applied.append(Applied(name=definition.name, version=version, changed=changed))
            if changed:
                events.append(DefinitionStored(version=version, definition=definition, via=caller.via))
        return events, applied

    async def delete(self, command: DeleteDefinition) -> Done:
        workspace, name = command.caller.workspace, command.name

        async def decide(head: Head) -> tuple[list[Payload], Done]:
            stored = await self.stored(workspace)
            if name not in stored:
                raise not_found("definition", name, stored)
            _refuse_if_provided(name, stored)
            if users := [other for other, each in stored.items() if name in names_used(each.definition) - {other}]:
                raise Refused(409, "definition_in_use", f"{name} is used by {', '.join(users)}. Change those first.")
            return [DefinitionDeleted(name=name)], Done()

        done = await self._runtime.transact(stream_of(workspace), command.caller, decide)
        await self._runtime.attachments.release(holder_of(workspace, name))
        return done

    def check(
        self, documents: Sequence[Json], stored: WorkspaceDefinitions, tools: Mapping[str, ToolSpec]
    ) -> tuple[list[Agent | Team], list[Flaw]]:
        """Validate documents. Each flaw's path begins with `definitions` and its document's index."""
        checked = check_all(documents, self.validation_context(stored, tools))
        flaws = [flaw.under("definitions", index) for index, (_, found) in enumerate(checked) for flaw in found]
        return [definition for definition, _ in checked if definition], flaws

    def validation_context(self, stored: WorkspaceDefinitions, tools: Mapping[str, ToolSpec]) -> ValidationContext:
        known = {name: each.definition for name, each in stored.items()}
        runtime, strategies = self._runtime, self._catalog.strategies
        tools = stored.with_plugin_tools(tools)
        return validation_context(runtime.configuration, known, tools, strategies, runtime.settings)

    async def stored(self, workspace: str) -> WorkspaceDefinitions:
        await self._store.projection.catch_up()
        return await self._store.latest(workspace)

    async def stored_with(self, workspace: str, name: str, version: int) -> WorkspaceDefinitions:
        """Return the workspace's definitions, with the given version of `name` in place of its latest."""
        stored = await self.stored(workspace)
        if name not in stored:
            raise not_found("definition", name, stored)
        stored[name] = await self._store.version(workspace, name, version)
        return stored


def _refuse_if_provided(name: str, stored: WorkspaceDefinitions) -> None:
    if plugin := stored.plugin_of(name):
        detail = f"{name} belongs to the plugin {plugin}. Store a copy under another name, or disable the plugin."
        raise Refused(409, "definition_provided", detail)
