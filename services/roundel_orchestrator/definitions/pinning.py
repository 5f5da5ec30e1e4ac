"""Fixes what a new run will use: its definitions, their strategies' versions and their tools' schemas."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from roundel_contracts.base import Json
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Agent, Team
from roundel_contracts.events.run import RunStarted
from roundel_contracts.problems import Flaw, Refused, invalid, not_found
from roundel_contracts.views import NewRun, StoredDefinition
from roundel_core.checks import check
from roundel_core.run.pinning import closure, pin
from roundel_orchestrator.definitions.catalogue import Catalogue
from roundel_orchestrator.definitions.editing import Editor
from roundel_orchestrator.definitions.shelf import stream_of
from roundel_service.runtime import Runtime
from roundel_store.log import Stream

_MAX_REMEMBERED = 64


class _Remembered(NamedTuple):
    basis: tuple[object, ...]
    """All that it was worked out from."""
    start: RunStarted


class Pinner:
    def __init__(self, runtime: Runtime, catalogue: Catalogue, editor: Editor) -> None:
        self._runtime = runtime
        self._catalogue = catalogue
        self._editor = editor
        self._remembered: dict[tuple[str, str], _Remembered] = {}

    async def start_of(self, workspace: str, new: NewRun) -> RunStarted:
        try:
            start = await self._pinned(workspace, new, await self._catalogue.tools())
        except Refused as refused:
            if refused.code != "invalid_definition":
                raise
            start = await self._pinned(workspace, new, await self._catalogue.refresh())  # A tool may be new.
        return start.model_copy(
            update={key: getattr(new, key) for key in ("input", "metadata", "budget", "breakpoints", "thread")}
        )

    async def _pinned(self, workspace: str, new: NewRun, tools: Mapping[str, ToolSpec]) -> RunStarted:
        if new.target is None:
            assert new.definition is not None
            return await self._inline(workspace, new.definition, tools)
        head = await self._runtime.log.stream_head(Stream(workspace, stream_of(workspace)))
        basis = (head, tools, self._runtime.configuration)
        remembered = self._remembered.pop((workspace, new.target), None)
        if remembered is None or remembered.basis != basis:
            remembered = _Remembered(basis, await self._named(workspace, new.target, tools))
        self._remembered[workspace, new.target] = remembered
        if len(self._remembered) > _MAX_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        return remembered.start

    async def _named(self, workspace: str, target: str, tools: Mapping[str, ToolSpec]) -> RunStarted:
        stored = await self._editor.stored(workspace)
        if target not in stored:
            raise not_found("definition", target, stored)
        return self._pin(stored[target].definition, stored, tools)

    async def _inline(self, workspace: str, document: Json, tools: Mapping[str, ToolSpec]) -> RunStarted:
        stored = await self._editor.stored(workspace)
        definitions, flaws = self._editor.check([{"name": "inline", **document}], stored, tools)
        if flaws:
            raise invalid("invalid_definition", [Flaw.at(("definition", *f.path[2:]), f.message) for f in flaws])
        root = definitions[0]
        return self._pin(root, {name: each for name, each in stored.items() if name != root.name}, tools)

    def _pin(
        self, root: Agent | Team, stored: Mapping[str, StoredDefinition], tools: Mapping[str, ToolSpec]
    ) -> RunStarted:
        """All that it uses is checked again, since a tool or a model may have gone."""
        around = self._editor.surroundings(stored, tools)
        around = replace(around, definitions={**around.definitions, root.name: root})
        used = closure(root, around)
        if flaws := [flaw.under(each.name) for each in used for flaw in check(each, around)]:
            raise invalid("invalid_definition", flaws)
        return pin(used, tools, {each.name: stored[each.name].version for each in used if each.name in stored})
