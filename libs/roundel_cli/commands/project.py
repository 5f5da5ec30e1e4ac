"""The commands that work on a project folder: `init`, `validate` and `apply`."""

import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from roundel_cli.commands import lost_triggers
from roundel_cli.env_file import load_env_file
from roundel_cli.failing import Stop
from roundel_cli.terminal.output import complain, out, print_json, print_table, say, warn
from roundel_contracts.views import Applied
from roundel_project import validation
from roundel_project.configuration import project_name
from roundel_project.definitions import ProjectDefinitions, read_definitions
from roundel_project.findings import FileFinding
from roundel_project.workflows import add_workflows

if TYPE_CHECKING:
    from roundel import Client

_STARTER = Path(__file__).parents[1] / "starter"


def init(folder: Path, as_json: bool) -> None:
    """Never overwrites anything."""
    names = [file.relative_to(_STARTER) for file in sorted(_STARTER.rglob("*.*")) if file.suffix != ".pyc"]
    if there := [str(name) for name in names if (folder / name).exists()]:
        raise Stop(f"{folder.resolve()} has {', '.join(there)} already. Nothing was changed. Name an empty folder.")
    try:
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes((_STARTER / name).read_bytes())
    except OSError as error:
        raise Stop(f"Cannot write {error.filename}: {error.strerror}. Name a folder that you can write to.") from None
    if as_json:
        print_json({"folder": folder.resolve(), "files": names})
        return
    for name in names:
        out.print(f"  {folder / name}")
    go_there = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    out.print(f"\nNext:  {go_there}roundel dev")
    out.print(f'Then, in another terminal:  {go_there}roundel run support "Refund order 1042"')


def validate(folder: Path, as_json: bool) -> None:
    load_env_file(folder)
    with redirect_stdout(sys.stderr):  # A file of tools may print as it is imported.
        report = validation.validate(folder)
    if as_json:
        print_json({"valid": not report.errors, **vars(report)})
    else:
        show(report.errors, report.warnings)
        if not report.errors and not report.definitions:
            warn(f"{folder.resolve()} has no definitions. Name the project folder, or make one with `roundel init`.")
        if not report.errors:
            out.print(f"No problems. Definitions: {', '.join(report.definitions) or 'none'}.")
    if report.errors:
        raise typer.Exit(1)


def apply(folder: Path, with_plugins: bool, yes: bool, as_json: bool) -> None:
    """The server checks them, since the tools and models that count are its own."""
    from roundel import ApiError, Client, RoundelError
    from roundel_cli.commands import plugin_applying

    found = read_definitions(folder)
    add_workflows(found, folder)
    errors = found.errors
    if not errors and not found.sources and not with_plugins:
        with suppress(RoundelError):  # The file that has gone may have been the last.
            if retired := _store(Client(retry_seconds=0, near=folder), folder, found):
                _report(retired, as_json)
                return
        raise Stop(f"There are no agents/*.md or teams/*.yaml in {folder.resolve()}. Name the project folder.")
    applied: Sequence[Applied] = ()
    advice: list[str] = []
    try:
        if not errors:
            client = Client(retry_seconds=3, near=folder)
            if found.foreign:
                models = [name for model in client.models() for name in (model.name, *model.abilities)]
                found.adapt([tool.name for tool in client.tools()], models)
            if with_plugins:
                plugin_applying.bring_in(client, folder, found.documents, yes)
            applied = _store(client, folder, found)
    except ApiError as error:
        if error.code != "invalid_definition":
            raise
        errors = found.locate(error.problem.errors)
        with suppress(ApiError):  # The plugins service may not be running.
            advice += plugin_applying.advice(folder, found, errors, list(client.plugins.list()))
        if advice and not with_plugins:
            advice.append("Or do that and store the definitions in one go: roundel apply --plugins")
    show(errors, found.warnings)
    if errors:
        for line in advice:
            say(line)
        if as_json:
            print_json({"errors": errors})
        raise Stop("Nothing but plugins, and what they use, was stored." if with_plugins else "Nothing was stored.")
    _report(applied, as_json)


def _store(client: "Client", folder: Path, found: ProjectDefinitions) -> Sequence[Applied]:
    """Also retires the triggers that this project stored, and no longer has files for."""
    from roundel import calls

    project = found.files_of(folder, project_name(folder))
    applied = client.send(calls.apply_definitions(found.documents, project)).items
    if any(each.changed and each.version == 1 for each in applied):  # It may be an old one, renamed.
        for lost in lost_triggers.without_a_file(client.definitions.list(), project):
            warn(lost_triggers.warning(lost))
    return applied


def _report(applied: Sequence[Applied], as_json: bool) -> None:
    lost_triggers.say_what_was_retired(applied)
    say_what_became_of_edits(applied)
    if as_json:
        print_json(applied)
        return
    rows = [
        (it.name, it.version, "retired" if it.retired else "stored" if it.changed else "unchanged") for it in applied
    ]
    print_table(("NAME", "VERSION", ""), rows, "")


def say_what_became_of_edits(applied: Sequence[Applied]) -> None:
    for each in applied:
        if each.kept:
            what = f"Kept the {each.kept} of {each.name}"
            say(f"{what}, since its file has not changed. `roundel apply` stores the file again.")
        elif each.replaced_edit:
            where = f"The edit is still there as version {each.version - 1}, which the console can restore."
            warn(f"The file of {each.name} has replaced an edit that was made elsewhere. {where}")


def show(errors: Sequence[FileFinding], warnings: Sequence[FileFinding] = ()) -> None:
    for finding in warnings:
        warn(str(finding))
    for finding in errors:
        complain(str(finding))
