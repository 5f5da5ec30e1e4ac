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
    backends, catalogue = Backends(runtime), CollectionCatalogue(runtime.database)
    cleanup = CollectionCleanup(runtime, backends)
    ingestion = IngestionHandlers(runtime, backends, catalogue, cleanup)
    slots = ModelSlots(runtime)
    memories, snapshots = MemoryHandlers(runtime, backends), SnapshotHandlers(runtime)
    graph = GraphHandlers(runtime, slots)
    context = ContextHandlers(runtime, Searcher(runtime.database, backends, catalogue), memories, snapshots, graph)
    handlers: Handlers = {
        requests.Ingest: ingestion.ingest,
        requests.DeleteDocument: ingestion.delete_document,
        requests.DeleteCollection: ingestion.delete_collection,
        requests.ListCollections: catalogue.list_collections,
        requests.ListDocuments: catalogue.list_documents,
        requests.GetDocument: catalogue.get_document,
        requests.SearchDocuments: context.search,
        requests.Retrieve: context.retrieve,
        **memories.handlers,
        **snapshots.handlers,
        **graph.handlers,
    }
    periodic_tasks = (2, cleanup.sweep), *memories.periodic_tasks, *snapshots.periodic_tasks, *graph.periodic_tasks
    try:
        async with (
            slots.running(),
            runtime.answering("memory", measured(handlers)),
            periodically(*periodic_tasks),
            forgetting(runtime, "memory", partial(erase_run, runtime)),
        ):
            yield
    finally:
        await backends.close()


SERVICE = Service("memory", 7424, 0, Path(__file__).with_name("migrations"), serve)
