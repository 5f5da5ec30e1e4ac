"""Pins what a new run or a fork will use: its definitions, their strategies' versions and their tools' schemas."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from roundel_contracts.base import Json
from roundel_contracts.conversation import ToolSpec, compensation_of
from roundel_contracts.definitions import Agent, Team
from roundel_contracts.events.run import RunPinned, RunStarted
from roundel_contracts.history import NewFork
from roundel_contracts.policies import Policy
from roundel_contracts.problems import Flaw, Path, Refused
from roundel_contracts.views import NewRun
from roundel_core.agent import routing
from roundel_core.error_messages import invalid, not_found, unknown
from roundel_core.expressions.schemas import schema_errors
from roundel_core.strategies.team import JUDGE
from roundel_core.validation import check, unknown_breakpoints
from roundel_core.validation.pins import pin, with_dependencies
from roundel_core.validation.teams import policy_flaws
from roundel_orchestrator.catalogs import ToolCatalog
from roundel_orchestrator.definitions.commands import DefinitionCommands
from roundel_orchestrator.definitions.store import WorkspaceDefinitions, stream_of
from roundel_service.runtime import Runtime
from roundel_service.thread_pool import run_in_thread
from roundel_store.log import Stream

TargetResolver = Callable[[str, NewRun], Awaitable[NewRun]]
"""Given a workspace and a request, replaces a target that an application owns with its inline definitions."""

_MAX_CACHED = 64


class _CachedPins(NamedTuple):
    sources: tuple[object, ...]
    """Everything that `start` was computed from. The entry is stale once any of it changes."""
    start: RunStarted


async def check_input(workspace: str, start: RunStarted) -> None:
    schema = start.definitions[start.target].input_schema
    if schema and (
        flaws := await run_in_thread(workspace, partial(schema_errors, name_keys=True), start.input, schema)
    ):
        raise invalid("invalid_input", [flaw.under("input") for flaw in flaws])


class DefinitionPinner:
    """Builds the `run.started` event, which pins all that a new run will use."""

    def __init__(self, runtime: Runtime, catalog: ToolCatalog, editor: DefinitionCommands) -> None:
        self.target_resolvers: list[TargetResolver] = []
        self._runtime = runtime
        self._catalog = catalog
        self._editor = editor
        self._cache: dict[tuple[str, str], _CachedPins] = {}

    async def start_of(self, workspace: str, new: NewRun) -> RunStarted:
        for resolve in self.target_resolvers:
            new = await resolve(workspace, new)
        start = await self.pins_of(workspace, new)
        if new.breakpoints and (flaws := unknown_breakpoints(list(start.definitions.values()), new.breakpoints)):
            raise invalid("invalid_request", flaws)
        self.check_policy(new.breakpoints.review if new.breakpoints else None, ("breakpoints", "review"))
        alone = (
            len(start.definitions) == 1
            and isinstance(start.definitions[start.target], Agent)
            and "task" not in start.tools
        )
        start = start if alone else start.model_copy(update={"workspace": workspace})
        return start.model_copy(
            update={key: getattr(new, key) for key in ("input", "metadata", "budget", "breakpoints", "thread")}
        )

    def check_policy(self, policy: Policy | None, path: Path) -> None:
        """Refuse a policy from outside any definition, if it names an unknown channel or nobody could meet it."""
        configuration = self._runtime.configuration
        if flaws := list(policy_flaws(policy, path, configuration.notify, bool(configuration.auth.oidc))):
            raise invalid("invalid_request", flaws)

    async def pins_of(self, workspace: str, new: NewRun) -> RunStarted:
        """Pin the definitions, strategies and tools, without the request's input or options."""
        try:
            return await self._pinned(workspace, new, await self._catalog.tools())
        except Refused as refused:
            if refused.code != "invalid_definition":
                raise
        return await self._pinned(workspace, new, await self._catalog.refresh())  # A tool or a strategy may be new.

    async def tool(self, workspace: str, name: str) -> RunStarted:
        """Pin one tool that a Python workflow calls, and its compensation."""
        tools: Mapping[str, ToolSpec] = await self._catalog.tools()
        if name not in tools:
            tools = (await self._editor.stored(workspace)).with_plugin_tools(await self._catalog.refresh())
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
        sources = (head, tools, self._runtime.configuration, self._catalog.strategies)
        cached = self._cache.pop((workspace, new.target), None)
        if cached is None or cached.sources != sources:
            cached = _CachedPins(sources, await self._named(workspace, new.target, tools))
        self._cache[workspace, new.target] = cached
        if len(self._cache) > _MAX_CACHED:
            del self._cache[next(iter(self._cache))]
        return cached.start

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
            raise invalid("invalid_definition", list(map(_at_request_path, flaws)))
        own = {each.name: each for each in definitions}
        return await run_in_thread(workspace, self._pin, definitions[0], own, stored.without(own), tools)

    def _pin(
        self,
        root: Agent | Team,
        own: Mapping[str, Agent | Team],
        stored: WorkspaceDefinitions,
        tools: Mapping[str, ToolSpec],
    ) -> RunStarted:
        """Validate and pin `root` with all that it uses. A tool or a model may have gone since it was stored."""
        context = self._editor.validation_context(stored, tools)
        context = replace(
            context, definitions={**context.definitions, **own}, built_in={*context.built_in} - own.keys()
        )
        used = with_dependencies(root, context)
        if flaws := [flaw.under(each.name) for each in used for flaw in check(each, context)] or unknown_breakpoints(
            used, None
        ):
            raise invalid("invalid_definition", flaws)
        return pin(used, context, {each.name: stored[each.name].version for each in used if each.name in stored})


def _at_request_path(flaw: Flaw) -> Flaw:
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

    async def pin(self, workspace: str, pinned: RunStarted, fork: NewFork, code_pins: Collection[str]) -> RunStarted:
        """Pin a fork. It keeps all its parent's definitions and tools, since inherited events may name any.

        `code_pins` are the stored definitions that a Python workflow has pinned. No other definition leads to them.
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
        for name in (each for each in code_pins if each in stored and each not in new.definitions):
            found = await self._pinner.pins_of(workspace, NewRun(target=name))
            new = new.model_copy(
                update={key: getattr(found, key) | getattr(new, key) for key in RunPinned.model_fields}
            )
        if unused := [name for name in names if name not in new.definitions]:
            message = f"Nothing in the run uses {unused[0]!r}. {unknown('definition', unused[0], pinned.definitions)}"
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
