"""`roundel replay` and `roundel diff`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from roundel import ApiError
from roundel_cli.client import connect
from roundel_cli.commands.deployment import load_settings
from roundel_cli.commands.runs import is_run_id, read_export
from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson
from roundel_cli.terminal.output import out, print_error, print_json, print_warning, safe
from roundel_contracts.base import Json
from roundel_contracts.definitions import code_of
from roundel_contracts.problems import Refused
from roundel_core.timeline.comparison import Recording, first_difference
from roundel_testing.replay import Project, recording_of

_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def replay(
    runs: Annotated[
        list[str] | None, Argument(metavar="RUN_OR_FILE…", help="Ids, exported runs, or folders of those.")
    ] = None,
    open: Annotated[
        bool, Option("--open", help="The open runs of Python workflows, which a change may pause.")
    ] = False,
    project: Annotated[Path | None, Option(exists=True, file_okay=False, help="By default, this folder.")] = None,
    live_model: Annotated[bool, Option("--live-model", help="Ask the real model. Tools stay recorded.")] = False,
    as_json: AsJson = False,
) -> None:
    """No tool runs."""
    names = runs or []
    if not (names or open):
        raise CommandError("Name the runs or files to replay, or give --open.")
    names = [*names, *_open_workflow_runs()] if open else names
    stored = {it.name: it.definition for it in connect().definitions.list()} if any(map(is_run_id, names)) else {}
    with redirect_stdout(sys.stderr):  # A file of tools may print as it is imported.
        current = Project(load_settings(project).project, stored)
    results: list[dict[str, Json]] = []
    for name in list(_expand_folders(names)):
        try:
            replayed = current.replay(read_export(name), live_model=live_model)
        except (Refused, CommandError, ApiError) as error:
            print_error(f"{name}: {error}")
            results.append({"source": name, "same": False, "error": str(error)})
            continue
        results.append({"source": name, **dict(replayed)})
        if not as_json:
            out.print(
                safe(f"{name}: {'same' if replayed.same else 'differs'}"), style="green" if replayed.same else "red"
            )
            _print_diff(replayed.report())
    if as_json:
        print_json(results)
    elif not results:
        out.print("No run of a Python workflow is open.")
    if not all(each["same"] for each in results):
        raise typer.Exit(1)


def diff(
    a: Annotated[str, Argument(help="A run's id, or an exported run.")],
    b: Annotated[str, Argument(help="Another.")],
    as_json: AsJson = False,
) -> None:
    """Exits 1 if they do."""
    one, other = _recording(a), _recording(b)
    found = first_difference(one, other)
    if incomplete := one.incomplete or other.incomplete:
        print_warning(f"Prompts were not compared. {incomplete}")
    if as_json:
        print_json({"same": found is None, "difference": found, "incomplete": incomplete})
    elif found is None:
        out.print("same")
    else:
        places = [f"{name}, event {seq}" if seq else name for name, seq in ((a, found.seq), (b, found.other_seq))]
        heading = f"They part at the {found.what}{f' of {found.step}' if found.step else ''}:"
        _print_diff([heading, *found.lines((places[0], places[1]))])
    if found:
        raise typer.Exit(1)


def _open_workflow_runs() -> Iterator[str]:
    """The open runs that use a Python workflow. Any other run has pinned all that it runs."""
    runs, in_python = connect().runs, {each.name for each in connect().definitions.list() if code_of(each.definition)}
    for status in ("running", "waiting", "sleeping", "paused"):
        for run in runs.list(status=status):
            teams = {step.name for step in runs.get(run.id).steps if step.kind == "team"}
            yield from [run.id] if teams & in_python else ()


def _recording(name: str) -> Recording:
    try:
        return recording_of(read_export(name))
    except Refused as refused:
        raise CommandError(f"{name}: {refused}") from None


def _expand_folders(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if is_run_id(name) or not Path(name).is_dir():
            yield name
        elif files := sorted(str(file) for file in Path(name).rglob("*") if file.suffix.lower() == ".jsonl"):
            yield from files
        else:
            raise CommandError(f"There is no .jsonl file in {name}. `roundel runs export RUN -o {name}` adds one.")


def _print_diff(lines: Iterable[str]) -> None:
    for line in lines:
        out.print(safe(line), style=_STYLES.get(line[:1]))
