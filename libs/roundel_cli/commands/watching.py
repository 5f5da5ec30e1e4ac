"""Keeps a running `roundel dev` in step with its project folder."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from roundel_cli.commands.project import show
from roundel_cli.terminal.output import complain, say
from roundel_contracts.access import DEFAULT_WORKSPACE, Caller
from roundel_contracts.problems import Refused
from roundel_contracts.requests import ApplyDefinitions, ListTools
from roundel_contracts.requests.plugins import ListPlugins
from roundel_project.configuration import load_configuration
from roundel_project.definitions import FOLDERS, Definitions, read_definitions
from roundel_project.extensions import model_choices
from roundel_project.findings import BadProject, Finding
from roundel_project.mcp_servers import MCP_FILE
from roundel_project.sources import entries, files_in
from roundel_service.runtime import Runtime

_LOOK_SECONDS = 0.3
_CALLER = Caller(workspace=DEFAULT_WORKSPACE, principal="dev")

Stamps = dict[Path, tuple[int, int]]


async def watch(runtime: Runtime, seen: tuple[Stamps, Stamps]) -> None:
    """Looks at the few files that matter, which costs less than watching a project's whole tree."""
    project = runtime.settings.project
    while not runtime.draining.is_set():
        await asyncio.sleep(_LOOK_SECONDS)
        with suppress(OSError):  # An editor is in the middle of replacing a file.
            current = await asyncio.to_thread(stamps, project)
            stale = current != seen or runtime.tools_changed.is_set()
            if stale and await _take_up(runtime, reload=current[0] != seen[0]):
                seen = current


def stamps(project: Path) -> tuple[Stamps, Stamps]:
    """The time and size of the operator's files, and of the definitions."""
    operators = [
        *entries(project, "roundel.yaml", "roundel.yml", MCP_FILE),
        *files_in(project, "tools", (".py",)),
        *files_in(project, "strategies", (".py",)),
    ]
    definitions = [file for folder, endings, _ in FOLDERS for file in files_in(project, folder, endings)]
    return _stamped(operators), _stamped(definitions)


async def apply_what_is_valid(runtime: Runtime) -> list[str]:
    """A definition with a problem keeps its last good version, and does not hold up the others."""
    runtime.tools_changed.clear()
    found = await asyncio.to_thread(read_definitions, runtime.settings.project)
    if found.foreign:
        tools = [tool.name for tool in (await runtime.asker.ask(ListTools())).items]
        found.adapt(tools, model_choices(runtime.configuration.models))
    show(found.errors, found.warnings)
    while found.sources:
        try:
            applied = await runtime.asker.ask(ApplyDefinitions(caller=_CALLER, documents=found.documents))
        except Refused as refused:
            if refused.code != "invalid_definition":
                raise
            errors = found.locate(refused.problem.errors)
            show(errors)
            await _advise(runtime, found, errors)
            found.sources = [source for source in found.sources if all(e.file != source.file for e in errors)]
            continue
        if changed := [f"{each.name} (version {each.version})" for each in applied.items if each.changed]:
            say(f"Stored {', '.join(changed)}")
        return [each.name for each in applied.items]
    return []


async def _advise(runtime: Runtime, found: Definitions, errors: Sequence[Finding]) -> None:
    from roundel_cli.commands.plugin_applying import advice

    with suppress(Refused):
        plugins = (await runtime.asker.ask(ListPlugins(workspace=DEFAULT_WORKSPACE, limit=1000))).items
        for line in await asyncio.to_thread(list, advice(runtime.settings.project, found, errors, plugins)):
            say(line)


async def _take_up(runtime: Runtime, *, reload: bool) -> bool:
    """False if it is worth trying again as it is."""
    try:
        if reload:
            await runtime.reload(await asyncio.to_thread(load_configuration, runtime.settings.project))
            say("Read roundel.yaml and the tools again")
        await apply_what_is_valid(runtime)
    except BadProject as error:
        complain(f"{error}\nThe last good roundel.yaml stays in force.")
    except Refused as refused:
        complain(str(refused))
        return refused.status not in (429, 503)
    return True


def _stamped(files: list[Path]) -> Stamps:
    return {file: ((status := file.stat()).st_mtime_ns, status.st_size) for file in files}
