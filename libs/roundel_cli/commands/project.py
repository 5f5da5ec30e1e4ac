"""`roundel init`, `validate` and `apply`: the commands on a project folder."""

import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from roundel_cli import orphaned_triggers
from roundel_cli.env_file import load_env_file
from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson
from roundel_cli.terminal.output import out, print_applied, print_error, print_json, print_status, print_warning
from roundel_contracts.views import Applied
from roundel_project import validation
from roundel_project.configuration import project_name
from roundel_project.definitions import ProjectDefinitions, read_definitions
from roundel_project.findings import FileFinding
from roundel_project.workflows import add_workflows

if TYPE_CHECKING:
    from roundel import Client

_STARTER = Path(__file__).parents[1] / "starter"


Folder = Annotated[Path, Argument(exists=True, file_okay=False, metavar="[DIR]", help="The project folder.")]


def init(
    folder: Annotated[Path, Argument(file_okay=False, metavar="[DIR]", help="The folder to make it in.")] = Path(),
    as_json: AsJson = False,
) -> None:
    """No file is overwritten."""
    names = [file.relative_to(_STARTER) for file in sorted(_STARTER.rglob("*.*")) if file.suffix != ".pyc"]
    if there := [str(name) for name in names if (folder / name).exists()]:
        raise CommandError(
            f"{folder.resolve()} has {', '.join(there)} already. Nothing was changed. Name an empty folder."
        )
    try:
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes((_STARTER / name).read_bytes())
        if not (ignored := folder / ".gitignore").exists():  # The starter's roundel.yaml says to put keys in .env.
            ignored.write_text(".env\n__pycache__/\n")
            names.insert(0, Path(ignored.name))
    except OSError as error:
        raise CommandError(
            f"Cannot write {error.filename}: {error.strerror}. Name a folder that you can write to."
        ) from None
    if as_json:
        print_json({"folder": folder.resolve(), "files": names})
        return
    for name in names:
        out.print(f"  {folder / name}")
    go_there = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    out.print(f"\nNext:  {go_there}roundel dev")
    out.print(f'Then, in another terminal:  {go_there}roundel run support "Refund order 1042"')


def validate(folder: Folder = Path(), as_json: AsJson = False) -> None:
    """Needs no server, but reads the project's .env and imports its tools."""
    load_env_file(folder)
    with redirect_stdout(sys.stderr):  # A file of tools may print as it is imported.
        report = validation.validate(folder)
    if as_json:
        print_json({"valid": not report.errors, **vars(report)})
    else:
        print_findings(report.errors, report.warnings)
        if not report.errors and not report.definitions:
            print_warning(
                f"{folder.resolve()} has no definitions. Name the project folder, or make one with `roundel init`."
            )
        if not report.errors:
            out.print(f"No problems. Definitions: {', '.join(report.definitions) or 'none'}.")
    if report.errors:
        raise typer.Exit(1)


def apply(
    folder: Folder = Path(),
    plugins: Annotated[bool, Option("--plugins", help="First install and enable its plugins, as an admin.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="With --plugins: grant what they newly ask for.")] = False,
    as_json: AsJson = False,
) -> None:
    """Retires the triggers that have lost their files."""
    from roundel import ApiError, Client, RoundelError
    from roundel_cli import project_plugins

    found = read_definitions(folder)
    add_workflows(found, folder)
    errors = found.errors
    if not errors and not found.sources and not plugins:
        with suppress(RoundelError):  # The file that has gone may have been the last.
            if retired := _store(Client(retry_seconds=0, near=folder), folder, found):
                _report(retired, as_json)
                return
        raise CommandError(f"There are no agents/*.md or teams/*.yaml in {folder.resolve()}. Name the project folder.")
    applied: Sequence[Applied] = ()
    advice: list[str] = []
    try:
        if not errors:  # The server checks the rest, since the tools and models that count are its own.
            client = Client(retry_seconds=3, near=folder)
            if found.foreign:
                models = [name for model in client.models() for name in (model.name, *model.abilities)]
                found.adapt([tool.name for tool in client.tools()], models)
            if plugins:
                project_plugins.install_and_enable(client, folder, found.documents, yes)
            applied = _store(client, folder, found)
    except ApiError as error:
        if error.code != "invalid_definition":
            raise
        errors = found.locate(error.problem.errors)
        with suppress(ApiError):  # The plugins service may not be running.
            advice += project_plugins.advice(folder, found, errors, list(client.plugins.list()))
        if advice and not plugins:
            advice.append("Or do that and store the definitions in one go: roundel apply --plugins")
    print_findings(errors, found.warnings)
    if errors:
        for line in advice:
            print_status(line)
        if as_json:
            print_json({"errors": errors})
        raise CommandError("Nothing but plugins, and what they use, was stored." if plugins else "Nothing was stored.")
    _report(applied, as_json)


def _store(client: "Client", folder: Path, found: ProjectDefinitions) -> Sequence[Applied]:
    """Store the definitions, and retire the triggers that this project stored and no longer has files for."""
    from roundel.resources.sync.definitions import apply_call

    project = found.files_of(folder, project_name(folder))
    applied = client.send(apply_call(found.documents, project)).items
    if any(each.changed and each.version == 1 for each in applied):  # It may be an old one, renamed.
        for orphaned in orphaned_triggers.find_orphaned(client.definitions.list(), project):
            print_warning(orphaned_triggers.warning(orphaned))
    return applied


def _report(applied: Sequence[Applied], as_json: bool) -> None:
    orphaned_triggers.print_retired(applied)
    print_edit_notices(applied)
    print_json(applied) if as_json else print_applied(applied)


def print_edit_notices(applied: Sequence[Applied]) -> None:
    for each in applied:
        if each.kept:
            what = f"Kept the {each.kept} of {each.name}"
            print_status(f"{what}, since its file has not changed. `roundel apply` stores the file again.")
        elif each.replaced_edit:
            where = f"The edit is still there as version {each.version - 1}, which the console can restore."
            print_warning(f"The file of {each.name} has replaced an edit that was made elsewhere. {where}")


def print_findings(errors: Sequence[FileFinding], warnings: Sequence[FileFinding] = ()) -> None:
    for finding in warnings:
        print_warning(str(finding))
    for finding in errors:
        print_error(str(finding))
