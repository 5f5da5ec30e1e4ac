"""Pins what a new run or a fork will use: its definitions, their strategies' versions and their tools' schemas."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from roundel_contracts.base import Json
from roundel_contracts.conversation import ToolSpec, compensation_of
from roundel_contracts.definitions import Agent, Team
from roundel_contracts.events.run import RunPinned, RunStarted
from roundel_contracts.history import NewFork
from roundel_contracts.problems import Flaw, Refused
from roundel_contracts.views import NewRun
from roundel_core.agent import routing
from roundel_core.error_messages import invalid, not_found, unknown
from roundel_core.expressions.schemas import misfits
from roundel_core.strategies.team import JUDGE
from roundel_core.validation import check, unknown_stops
from roundel_core.validation.pinning import closure, pin
from roundel_orchestrator.catalogs import ToolCatalog
from roundel_orchestrator.definitions.commands import DefinitionCommands
from roundel_orchestrator.definitions.store import WorkspaceDefinitions, stream_of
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


class ForkPinner:
    """Builds a fork's `run.started` event from its parent's."""

    def __init__(self, pinner: DefinitionPinner, editor: DefinitionCommands) -> None:
        self._pinner = pinner
        self._editor = editor

    def check_model(self, model: str | None) -> None:
        models = self._editor.models.pool.models
        if model and not routing.named(model, models):
            raise invalid("invalid_request", [Flaw.at(("model",), unknown("model", model, models))])

    async def pin(self, workspace: str, pinned: RunStarted, fork: NewFork, as_it_went: Collection[str]) -> RunStarted:
        """What is inherited may name any definition or tool of the parent's, so none is dropped.

        `as_it_went` are the stored definitions that a Python workflow has pinned. No other definition leads to them.
        """
        self.check_model(fork.model)
        given = [*([] if fork.definition is None else [{"name": pinned.target, **fork.definition}]), *fork.uses]
        if not given and not fork.latest:
            return pinned
        stored = await self._editor.stored(workspace) if fork.latest else {}
        documents = {
            name: (stored[name].definition if name in stored else each).to_value()
            for name, each in pinned.definitions.items()
            if name != JUDGE.name
        }
        names = [str(each.get("name")) for each in given]
        documents |= dict(zip(names, given, strict=True))
        root = documents.pop(pinned.target)
        new = await self._pinner.start_of(workspace, NewRun(definition=root, uses=tuple(documents.values())))
        for name in (each for each in as_it_went if each in stored and each not in new.definitions):
            found = await self._pinner.pins_of(workspace, NewRun(target=name))
            new = new.model_copy(
                update={key: getattr(found, key) | getattr(new, key) for key in RunPinned.model_fields}
            )
        if idle := [name for name in names if name not in new.definitions]:
            message = f"Nothing in the run uses {idle[0]!r}. {unknown('definition', idle[0], pinned.definitions)}"
            raise invalid("invalid_request", [Flaw.at(("definition",), message)])
        if changed := [
            name for name, it in new.definitions.items() if pinned.definitions.get(name, it).kind != it.kind
        ]:
            message = f"{changed[0]} was a {pinned.definitions[changed[0]].kind}, and must stay one."
            raise invalid("invalid_request", [Flaw.at(("definition",), message)])
        versions = pinned.versions | {name: stored[name].version for name in pinned.definitions.keys() & stored.keys()}
        merged = {key: getattr(pinned, key) | getattr(new, key) for key in ("definitions", "strategies", "tools")}
        kept = {name: version for name, version in (versions | new.versions).items() if name not in names}
        return pinned.model_copy(update={**merged, "versions": kept, "workspace": new.workspace})
