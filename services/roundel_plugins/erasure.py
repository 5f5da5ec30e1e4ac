"""Deletes what plugins stored during a run, when the run is erased."""

from roundel_contracts.access import RUNTIME, Caller
from roundel_contracts.problems import Refused
from roundel_contracts.requests.documents import DeleteDocument
from roundel_plugins.installations import SQL
from roundel_service.runtime import Runtime


async def erase_run(runtime: Runtime, workspace: str, run: str) -> None:
    """Deletes the values and the graph's documents that plugins last wrote in that run."""
    database, caller = runtime.database, Caller(workspace=workspace, principal=RUNTIME)
    await database.rows(SQL["forget_values"], workspace, run)
    for collection, id in await database.rows(SQL["documents_of_run"], workspace, run):
        try:
            await runtime.asker.ask(DeleteDocument(caller=caller, collection=collection, id=id))
        except Refused as refused:
            if refused.status != 404:
                raise
        await database.rows(SQL["drop_document"], workspace, collection, id)
