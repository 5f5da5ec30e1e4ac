"""Wires the memory service together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from roundel_bus.responder import Handlers
from roundel_contracts.requests import documents as requests
from roundel_memory.backends import Backends
from roundel_memory.context import ContextHandlers
from roundel_memory.documents.catalogue import CollectionCatalogue
from roundel_memory.documents.cleanup import CollectionCleanup
from roundel_memory.documents.ingestion import IngestionHandlers
from roundel_memory.erasure import erase_run
from roundel_memory.graph.handlers import GraphHandlers
from roundel_memory.memories.handlers import MemoryHandlers
from roundel_memory.memories.snapshots import SnapshotHandlers
from roundel_memory.metrics import measured
from roundel_memory.search.searcher import Searcher
from roundel_service.erasures import forgetting
from roundel_service.model_slots import ModelSlots
from roundel_service.periodic import periodically
from roundel_service.runtime import Runtime
from roundel_service.services import Service


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    equipment, catalogue = Backends(runtime), CollectionCatalogue(runtime.database)
    tidier = CollectionCleanup(runtime, equipment)
    editor = IngestionHandlers(runtime, equipment, catalogue, tidier)
    slots = ModelSlots(runtime)
    memories, snapshots, knowledge = (
        MemoryHandlers(runtime, equipment),
        SnapshotHandlers(runtime),
        GraphHandlers(runtime, slots),
    )
    context = ContextHandlers(runtime, Searcher(runtime.database, equipment, catalogue), memories, snapshots, knowledge)
    handlers: Handlers = {
        requests.Ingest: editor.ingest,
        requests.DeleteDocument: editor.delete_document,
        requests.DeleteCollection: editor.delete_collection,
        requests.ListCollections: catalogue.list_collections,
        requests.ListDocuments: catalogue.list_documents,
        requests.GetDocument: catalogue.get_document,
        requests.SearchDocuments: context.search,
        requests.Retrieve: context.retrieve,
        **memories.handlers,
        **snapshots.handlers,
        **knowledge.handlers,
    }
    chores = (2, tidier.sweep), *memories.chores, *snapshots.chores, *knowledge.chores
    try:
        async with (
            slots.running(),
            runtime.answering("memory", measured(handlers)),
            periodically(*chores),
            forgetting(runtime, "memory", partial(erase_run, runtime)),
        ):
            yield
    finally:
        await equipment.close()


SERVICE = Service("memory", 7424, 0, Path(__file__).with_name("migrations"), serve)
