"""What plugins add to a workspace. It is stored in the definitions' stream, which every start reads anyway."""

from collections.abc import Iterator, Mapping

from roundel_contracts.conversation import ToolSpec
from roundel_contracts.events import Payload
from roundel_contracts.events.installations import DefinitionsProvided, Provision
from roundel_contracts.events.workspace import DefinitionDeleted
from roundel_contracts.problems import Flaw, Refused
from roundel_contracts.records import Head
from roundel_contracts.requests import Done
from roundel_contracts.requests.plugins import Provide
from roundel_core.error_messages import invalid
from roundel_orchestrator.catalogs import ToolCatalog
from roundel_orchestrator.definitions.commands import DefinitionCommands
from roundel_orchestrator.definitions.store import WorkspaceDefinitions, holder_of, stream_of
from roundel_service.runtime import Runtime


class ProvisionCommands:
    """Stores or removes the tools and definitions that a plugin provides to a workspace."""

    def __init__(self, runtime: Runtime, catalog: ToolCatalog, editor: DefinitionCommands) -> None:
        self._runtime = runtime
        self._catalog = catalog
        self._editor = editor

    async def provide(self, command: Provide) -> Done:
        """Replace what a plugin provides. Removal is never refused: a dependent definition fails when started."""
        new, caller = command.provision, command.caller
        tools = await self._catalog.refresh() if new.tools or new.definitions else {}

        async def decide(head: Head) -> tuple[list[Payload], tuple[Done, list[str]]]:
            stored = await self._editor.stored(caller.workspace)
            old = stored.provisions.get(new.plugin) or Provision(plugin=new.plugin, revision=0)
            if old.revision >= new.revision and not command.check_only:
                return [], (Done(changed=False), [])
            others = stored.without(old.definitions)
            others.provisions.pop(new.plugin, None)
            if clashes := list(self._clashes(new, others, tools)):
                raise Refused(409, "name_taken", f"{' '.join(clashes)} Rename one side, or remove the other.")
            others.provisions[new.plugin] = new
            definitions, flaws = self._editor.check(command.documents, others, tools)
            if flaws:
                named = [Flaw.at((new.definitions[int(it.path[1])], *it.path[2:]), it.message) for it in flaws]
                raise invalid("invalid_definition", named)
            events, _ = await self._editor.store_events(definitions, stored, caller)
            if command.check_only:
                return [], (Done(), [name for name in new.definitions if name not in stored])
            gone = [name for name in old.definitions if name not in new.definitions]
            events += (DefinitionDeleted(name=name) for name in gone)
            return [*events, DefinitionsProvided(**dict(new))], (Done(), gone)

        done, not_stored = await self._runtime.transact(stream_of(caller.workspace), caller, decide)
        await self._runtime.attachments.release(*(holder_of(caller.workspace, name) for name in not_stored))
        if (new.tools or new.definitions) and not command.check_only:
            self._runtime.tools_changed.set()
        return done

    def _clashes(self, new: Provision, others: WorkspaceDefinitions, tools: Mapping[str, ToolSpec]) -> Iterator[str]:
        context = self._editor.validation_context(others, tools)
        if new.tools and new.plugin in self._runtime.configuration.mcp_servers:  # Both would get the same rules.
            yield f"An MCP server is called {new.plugin} too."
        yield from (f"There is a tool {spec.name} already." for spec in new.tools if spec.name in context.tools)
        yield from (f"There is a definition {name} already." for name in new.definitions if name in context.definitions)
