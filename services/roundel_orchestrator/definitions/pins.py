"""Fixes what a new run will use: its definitions, their strategies' versions and their tools' schemas."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from roundel_contracts.base import Json
from roundel_contracts.conversation import ToolSpec, compensation_of
from roundel_contracts.definitions import Agent, Team
from roundel_contracts.events.run import RunStarted
from roundel_contracts.problems import Flaw, Refused, invalid, not_found
from roundel_contracts.views import NewRun
from roundel_core.expressions.schemas import misfits
from roundel_core.validation import check, unknown_stops
from roundel_core.validation.pinning import closure, pin
from roundel_orchestrator.definitions.commands import DefinitionCommands
from roundel_orchestrator.definitions.store import WorkspaceDefinitions, stream_of
from roundel_orchestrator.definitions.tool_catalog import ToolCatalog
from roundel_service.runtime import Runtime
from roundel_service.thread_pool import run_in_thread
from roundel_store.log import Stream

TargetResolver = Callable[[str, NewRun], Awaitable[NewRun]]
"""Given a workspace and a request, replaces a target that an application owns with its inline definitions."""

_MAX_REMEMBERED = 64


class _CachedPins(NamedTuple):
    basis: tuple[object, ...]
    """All that it was worked out from."""
    start: RunStarted


async def check_input(workspace: str, start: RunStarted) -> None:
    schema = start.definitions[start.target].input_schema
    if schema and (flaws := await run_in_thread(workspace, misfits, start.input, schema)):
        raise invalid("invalid_input", [flaw.under("input") for flaw in flaws])


class DefinitionPinner:
    """Builds the `run.started` event, which pins all that a new run will use."""

    def __init__(self, runtime: Runtime, catalog: ToolCatalog, editor: DefinitionCommands) -> None:
        self.target_resolvers: list[TargetResolver] = []
        self._runtime = runtime
        self._catalog = catalog
        self._editor = editor
        self._remembered: dict[tuple[str, str], _CachedPins] = {}

    async def start_of(self, workspace: str, new: NewRun) -> RunStarted:
        for resolve in self.target_resolvers:
            new = await resolve(workspace, new)
        start = await self.pins_of(workspace, new)
        if new.breakpoints and (flaws := unknown_stops(list(start.definitions.values()), new.breakpoints)):
            raise invalid("invalid_request", flaws)
        alone = (
            len(start.definitions) == 1
            and isinstance(start.definitions[start.target], Agent)
            and "task" not in start.tools
        )
        start = start if alone else start.model_copy(update={"workspace": workspace})
        return start.model_copy(
            update={key: getattr(new, key) for key in ("input", "metadata", "budget", "breakpoints", "thread")}
        )

    async def pins_of(self, workspace: str, new: NewRun) -> RunStarted:
        """The definitions, strategies and tools alone."""
        try:
            return await self._pinned(workspace, new, await self._catalog.tools())
        except Refused as refused:
            if refused.code != "invalid_definition":
                raise
        return await self._pinned(workspace, new, await self._catalog.refresh())  # A tool or a strategy may be new.

    async def tool(self, workspace: str, name: str) -> RunStarted:
        """As `pins_of`, for one tool that a Python workflow calls."""
        tools: Mapping[str, ToolSpec] = await self._catalog.tools()
        if name not in tools:
            tools = (await self._editor.stored(workspace)).tools_beside(await self._catalog.refresh())
        callable = [each for each, spec in tools.items() if not (spec.in_run or spec.compensates)]
        if name not in callable:
            raise not_found("tool", name, callable)
        wanted = {each: tools[each] for each in (name, compensation_of(name)) if each in tools}
        return RunStarted(target=name, definitions={}, tools=wanted)

    async def _pinned(self, workspace: str, new: NewRun, tools: Mapping[str, ToolSpec]) -> RunStarted:
        if new.target is None:
            assert new.definition is not None
            return await self._inline(workspace, [{"name": "inline", **new.definition}, *new.uses], tools)
        if new.version:
            stored = await self._editor.stored_with(workspace, new.target, new.version)
            return await run_in_thread(workspace, self._pin, stored[new.target].definition, {}, stored, tools)
        head = await self._runtime.log.stream_head(Stream(workspace, stream_of(workspace)))
        basis = (head, tools, self._runtime.configuration, self._catalog.strategies)
        remembered = self._remembered.pop((workspace, new.target), None)
        if remembered is None or remembered.basis != basis:
            remembered = _CachedPins(basis, await self._named(workspace, new.target, tools))
        self._remembered[workspace, new.target] = remembered
        if len(self._remembered) > _MAX_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        return remembered.start

    async def _named(self, workspace: str, target: str, tools: Mapping[str, ToolSpec]) -> RunStarted:
        stored = await self._editor.stored(workspace)
        known = self._editor.validation_context(stored, tools).definitions
        if target not in known:
            raise not_found("definition", target, known)
        return await run_in_thread(workspace, self._pin, known[target], {}, stored, tools)

    async def _inline(self, workspace: str, documents: list[Json], tools: Mapping[str, ToolSpec]) -> RunStarted:
        stored = await self._editor.stored(workspace)
        definitions, flaws = await run_in_thread(workspace, self._editor.check, documents, stored, tools)
        if flaws:
            raise invalid("invalid_definition", list(map(_in_the_request, flaws)))
        own = {each.name: each for each in definitions}
        return await run_in_thread(workspace, self._pin, definitions[0], own, stored.without(own), tools)

    def _pin(
        self,
        root: Agent | Team,
        own: Mapping[str, Agent | Team],
        stored: WorkspaceDefinitions,
        tools: Mapping[str, ToolSpec],
    ) -> RunStarted:
        """All that it uses is checked again, since a tool or a model may have gone."""
        around = self._editor.validation_context(stored, tools)
        around = replace(around, definitions={**around.definitions, **own}, built_in={*around.built_in} - own.keys())
        used = closure(root, around)
        if flaws := [flaw.under(each.name) for each in used for flaw in check(each, around)] or unknown_stops(
            used, None
        ):
            raise invalid("invalid_definition", flaws)
        return pin(used, around, {each.name: stored[each.name].version for each in used if each.name in stored})


def _in_the_request(flaw: Flaw) -> Flaw:
    nth = int(flaw.path[1])
    return Flaw.at((*(("uses", nth - 1) if nth else ("definition",)), *flaw.path[2:]), flaw.message)
