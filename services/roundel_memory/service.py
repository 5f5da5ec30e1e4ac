"""Wires the memory service together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from roundel_bus.answering import Handlers
from roundel_contracts.requests import documents as requests
from roundel_memory.context import Context
from roundel_memory.documents.catalogue import Catalogue
from roundel_memory.documents.editing import Editor
from roundel_memory.documents.tidying import Tidier
from roundel_memory.equipment import Equipment
from roundel_memory.forgetting import forget
from roundel_memory.graph.knowledge import Knowledge
from roundel_memory.memories.keeping import Memories
from roundel_memory.memories.snapshots import Snapshots
from roundel_memory.metrics import measured
from roundel_memory.search.searching import Searcher
from roundel_service.erasures import forgetting
from roundel_service.model_slots import ModelSlots
from roundel_service.periodic import periodically
from roundel_service.runtime import Runtime
from roundel_service.services import Service


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    equipment, catalogue = Equipment(runtime), Catalogue(runtime.database)
    tidier = Tidier(runtime, equipment)
    editor = Editor(runtime, equipment, catalogue, tidier)
    slots = ModelSlots(runtime)
    memories, snapshots, knowledge = Memories(runtime, equipment), Snapshots(runtime), Knowledge(runtime, slots)
    context = Context(runtime, Searcher(runtime.database, equipment, catalogue), memories, snapshots, knowledge)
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
            forgetting(runtime, "memory", partial(forget, runtime)),
        ):
            yield
    finally:
        await equipment.close()


SERVICE = Service("memory", 7424, 0, Path(__file__).with_name("migrations"), serve)
