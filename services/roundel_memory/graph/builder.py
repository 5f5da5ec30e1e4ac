"""Builds the graph in the background from pending documents and runs: by rules, and then by any model."""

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
"""The most entities kept from one source. A short source gives fewer."""
MAX_TRIES = 3

_BATCH_SIZE = 20
_ROUND_SECONDS = 0.2
_CLAIM_SECONDS = 900
_RETRY_SECONDS = 10

Rows = list[tuple[object, ...]]

logger = structlog.get_logger()


class GraphBuilder:
    def __init__(self, runtime: Runtime, slots: ModelSlots) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self._extractor = ModelExtractor(runtime)
        self._calls = MeteredModelCalls(runtime, slots)

    @property
    def config(self) -> GraphConfig:
        return self._runtime.configuration.memory.graph

    async def by_rules(self) -> None:
        """Extract all pending sources.

        It sleeps as long as it worked, so that a large ingestion does not slow searches.
        """
        began = monotonic()
        while await self.extract_batch(None):
            await asyncio.sleep(min(monotonic() - began, 1))
            began = monotonic()

    async def extract_batch(self, workspace: str | None) -> bool:
        """Extract a few pending sources by rules, from one workspace or from any. Return False if none was pending."""
        config, read = self.config, {}
        wanted = (config.documents, config.runs != "none")
        sources = await self._database.rows(SQL["pending_for_rules"], workspace, *wanted, _BATCH_SIZE)
        stop = monotonic() + _ROUND_SECONDS
        for source in sources:
            content = await self._load(source)
            read[source["number"]] = await asyncio.to_thread(_by_rules, source, content) if content else ([], [])
            if monotonic() > stop:
                break
        if read:
            await self._store(read, "rules", "model" if config.model else "done")
        return bool(read)

    async def by_model(self) -> None:
        while (model := self.config.model) and (
            source := await self._database.row(SQL["claim_for_model"], _CLAIM_SECONDS, self.config.calls_per_day)
        ):
            content, call = await self._load(source), partial(self._calls.make, source["workspace"])
            try:
                facts = await self._extractor.extract(model, content.root, content.text, call) if content else Facts()
            except DailyCapReached:
                await self._database.rows(SQL["unclaim"], source["number"])
                continue
            except ExtractionFailed as error:
                logger.warning("graph_model_failed", model=model, error=str(error))
                state, wait = (
                    "model" if source["tries"] < MAX_TRIES else "failed",
                    _RETRY_SECONDS * source["tries"] ** 3,
                )
                await self._database.rows(
                    SQL["record_failure"], source["number"], state, one_line(str(error), 500), wait
                )
                return
            facts.keep(MAX_ENTITIES)
            await self._store({source["number"]: await asyncio.to_thread(_rows, source, facts)}, "model", "done")

    async def _load(self, source: Row) -> SourceContent | None:
        if source["run"] and self._runtime.settings.encryption_keys:  # The graph is searched in the clear.
            return None
        if source["run"]:
            content = await load_run(self._runtime.log, source["workspace"], source["run"])
        else:
            content = await load_document(self._database, source["document"])
        return content and content._replace(text=self._runtime.scrubber().text(content.text))

    async def _store(self, read: dict[int, tuple[Rows, Rows]], state: str, then: str) -> None:
        """Store what was extracted, except from sources that were deleted, or stored by another replica, meanwhile."""
        async with self._database.transaction() as connection:
            ours = [read[row[0]] for row in await connection.fetch(SQL["advance"], list(read), state, then)]
            for statement, rows in zip(("add_mentions", "add_links"), zip(*ours, strict=True), strict=False):
                if joined := [row for each in rows for row in each]:
                    await connection.execute(SQL[statement], *zip(*joined, strict=True))
        GRAPH_SOURCES.labels(state).inc(len(ours))


def _by_rules(source: Row, content: SourceContent) -> tuple[Rows, Rows]:
    extract_by_rules(content.facts, content.root, content.text)
    content.facts.keep(min(MAX_ENTITIES, 30 + len(content.text) // 300))
    return _rows(source, content.facts)


def _rows(source: Row, facts: Facts) -> tuple[Rows, Rows]:
    origin, workspace = (source["number"], source["collection"]), source["workspace"]
    ids = {key: it.id(workspace) for key, it in facts.entities.items()}
    mentions: Rows = [
        (*origin, workspace, ids[key], it.type, it.name, facts.mentions[key], " ".join(dict.fromkeys(terms(it.name))))
        for key, it in facts.entities.items()
        if facts.mentions[key]
    ]
    return mentions, [(*origin, ids[a], ids[b], relation, count) for (a, b, relation), count in facts.links.items()]
