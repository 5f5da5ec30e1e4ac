"""Keeps a running `roundel dev` in step with its project folder."""

import asyncio
from contextlib import suppress
from pathlib import Path

from roundel_cli.dev.definition_sync import DefinitionSync
from roundel_cli.dev.imports import ProjectModules
from roundel_cli.terminal.output import print_error, print_status
from roundel_contracts.problems import Refused
from roundel_project.configuration import load_configuration
from roundel_project.definitions import FOLDERS
from roundel_project.findings import BadProject
from roundel_project.mcp_servers import MCP_FILE
from roundel_project.sources import entries, files_in
from roundel_service.runtime import Runtime

_POLL_SECONDS = 0.3

Stamps = dict[Path, tuple[int, int]]


async def watch(runtime: Runtime, sync: DefinitionSync, seen: tuple[Stamps, Stamps], modules: ProjectModules) -> None:
    """Poll the few files that matter, which costs less than watching the project's whole tree."""
    project = runtime.settings.project
    last, forgotten = seen, False
    while not runtime.draining.is_set():
        await asyncio.sleep(_POLL_SECONDS)
        with suppress(OSError):  # An editor is in the middle of replacing a file.
            before, current = last, await asyncio.to_thread(stamps, project)
            last = current
            if before[1].keys() - current[1].keys():  # An editor or git may be about to put the file back.
                continue
            forgotten |= await asyncio.to_thread(modules.forget_if_changed)
            stale = forgotten or current != seen or runtime.tools_changed.is_set()
            if stale and await _apply_changes(runtime, sync, reload=forgotten or current[0] != seen[0]):
                seen, forgotten = current, False


def stamps(project: Path) -> tuple[Stamps, Stamps]:
    """The time and size of the operator's files, and of the definitions."""
    operators = [
        *entries(project, "roundel.yaml", "roundel.yml", MCP_FILE),
        *files_in(project, "tools", (".py",)),
        *files_in(project, "strategies", (".py",)),
        *files_in(project, "workflows", (".py",)),
    ]
    definitions = [file for folder, endings, _ in FOLDERS for file in files_in(project, folder, endings)]
    return _stamped(operators), _stamped(definitions)


async def _apply_changes(runtime: Runtime, sync: DefinitionSync, *, reload: bool) -> bool:
    """Apply the project's changes. Returns false after a transient failure, to be retried."""
    try:
        if reload:
            await runtime.reload(await asyncio.to_thread(load_configuration, runtime.settings.project))
            print_status("Read roundel.yaml and the tools again")
        await sync.store_changes()
    except BadProject as error:
        print_error(f"{error}\nThe last good roundel.yaml stays in force.")
    except Refused as refused:
        print_error(str(refused))
        return refused.status not in (429, 503)
    return True


def _stamped(files: list[Path]) -> Stamps:
    return {file: ((status := file.stat()).st_mtime_ns, status.st_size) for file in files}
