"""Reads the documents and runs that wait, in the background: all by the rules, and then by the model, if one is set."""

import asyncio
from functools import partial
from time import monotonic

import structlog

from roundel_contracts.graph import GraphConfig
from roundel_memory.graph.facts import Facts
from roundel_memory.graph.model_extractor import DailyCapReached, ExtractionFailed, MeteredModelCalls, ModelExtractor
from roundel_memory.graph.rule_extractor import extract_by_rules
from roundel_memory.graph.sources import SQL, SourceContent, load_document, load_run
from roundel_memory.metrics import GRAPH_SOURCES
from roundel_memory.parsers.chunks import one_line
from roundel_memory.terms import terms
from roundel_service.model_slots import ModelSlots
from roundel_service.runtime import Runtime
from roundel_store.database import Row

MAX_ENTITIES = 200
"""From one source. A short one gives fewer."""
MAX_TRIES = 3

_AT_ONCE = 20
_ROUND_SECONDS = 0.2
_CLAIM_SECONDS = 900
_RETRY_SECONDS = 10

Rows = list[tuple[object, ...]]

logger = structlog.get_logger()


class GraphBuilder:
    def __init__(self, runtime: Runtime, slots: ModelSlots) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self._asker = ModelExtractor(runtime)
        self._calls = MeteredModelCalls(runtime, slots)

    @property
    def config(self) -> GraphConfig:
        return self._runtime.configuration.memory.graph

    async def by_rules(self) -> None:
        """It rests as long as it worked, so that a large ingest does not slow the searches after it."""
        began = monotonic()
        while await self.round(None):
            await asyncio.sleep(min(monotonic() - began, 1))
            began = monotonic()

    async def round(self, workspace: str | None) -> bool:
        """Read a few, of one workspace or of any. False if none was waiting."""
        config, read = self.config, {}
        wanted = (config.documents, config.runs != "none")
        sources = await self._database.rows(SQL["for_the_rules"], workspace, *wanted, _AT_ONCE)
        stop = monotonic() + _ROUND_SECONDS
        for source in sources:
            material = await self._material(source)
            read[source["number"]] = await asyncio.to_thread(_by_rules, source, material) if material else ([], [])
            if monotonic() > stop:
                break
        if read:
            await self._store(read, "rules", "model" if config.model else "done")
        return bool(read)

    async def by_model(self) -> None:
        while (model := self.config.model) and (
            source := await self._database.row(SQL["for_the_model"], _CLAIM_SECONDS, self.config.calls_per_day)
        ):
            material, call = await self._material(source), partial(self._calls.make, source["workspace"])
            try:
                facts = await self._asker.facts_in(model, material.whole, material.text, call) if material else Facts()
            except DailyCapReached:
                await self._database.rows(SQL["unclaim"], source["number"])
                continue
            except ExtractionFailed as error:
                logger.warning("graph_model_failed", model=model, error=str(error))
                state, wait = (
                    "model" if source["tries"] < MAX_TRIES else "failed",
                    _RETRY_SECONDS * source["tries"] ** 3,
                )
                await self._database.rows(SQL["set_back"], source["number"], state, one_line(str(error), 500), wait)
                return
            facts.keep(MAX_ENTITIES)
            await self._store({source["number"]: await asyncio.to_thread(_rows, source, facts)}, "model", "done")

    async def _material(self, source: Row) -> SourceContent | None:
        if source["run"] and self._runtime.settings.encryption_keys:  # The graph is searched in the clear.
            return None
        if source["run"]:
            material = await load_run(self._runtime.log, source["workspace"], source["run"])
        else:
            material = await load_document(self._database, source["document"])
        return material and material._replace(text=self._runtime.scrubber().text(material.text))

    async def _store(self, read: dict[int, tuple[Rows, Rows]], state: str, then: str) -> None:
        """Nothing is stored of a source that was deleted, or stored by another replica, while it was being read."""
        async with self._database.transaction() as connection:
            ours = [read[row[0]] for row in await connection.fetch(SQL["advance"], list(read), state, then)]
            for statement, rows in zip(("add_mentions", "add_links"), zip(*ours, strict=True), strict=False):
                if joined := [row for each in rows for row in each]:
                    await connection.execute(SQL[statement], *zip(*joined, strict=True))
        GRAPH_SOURCES.labels(state).inc(len(ours))


def _by_rules(source: Row, material: SourceContent) -> tuple[Rows, Rows]:
    extract_by_rules(material.facts, material.whole, material.text)
    material.facts.keep(min(MAX_ENTITIES, 30 + len(material.text) // 300))
    return _rows(source, material.facts)


def _rows(source: Row, facts: Facts) -> tuple[Rows, Rows]:
    origin, workspace = (source["number"], source["collection"]), source["workspace"]
    ids = {key: it.id(workspace) for key, it in facts.things.items()}
    mentions: Rows = [
        (*origin, workspace, ids[key], it.type, it.name, facts.mentions[key], " ".join(dict.fromkeys(terms(it.name))))
        for key, it in facts.things.items()
        if facts.mentions[key]
    ]
    return mentions, [(*origin, ids[a], ids[b], relation, count) for (a, b, relation), count in facts.links.items()]
