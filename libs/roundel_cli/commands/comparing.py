"""`roundel replay` and `roundel diff`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from pathlib import Path

import typer

from roundel import ApiError
from roundel_cli.commands.connecting import connect
from roundel_cli.commands.history import content_of, is_an_id
from roundel_cli.commands.operating import load_settings
from roundel_cli.failing import Stop
from roundel_cli.terminal.output import complain, out, print_json, safe
from roundel_contracts.base import Json
from roundel_contracts.definitions import code_of
from roundel_contracts.problems import Refused
from roundel_core.timeline.comparison import Recording, first_difference
from roundel_testing.replaying import Project, recording_of

_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def replay(names: list[str], open: bool, folder: Path | None, live_model: bool, as_json: bool) -> None:
    if not (names or open):
        raise Stop("Name the runs or files to replay, or give --open.")
    names = [*names, *_open_runs_of_code()] if open else names
    stored = {it.name: it.definition for it in connect().definitions.list()} if any(map(is_an_id, names)) else {}
    with redirect_stdout(sys.stderr):  # A file of tools may print as it is imported.
        project = Project(load_settings(folder).project, stored)
    results: list[dict[str, Json]] = []
    for name in list(_each(names)):
        try:
            replayed = project.replay(content_of(name), live_model=live_model)
        except (Refused, Stop, ApiError) as error:
            complain(f"{name}: {error}")
            results.append({"source": name, "same": False, "error": str(error)})
            continue
        results.append({"source": name, **dict(replayed)})
        if not as_json:
            out.print(
                safe(f"{name}: {'same' if replayed.same else 'differs'}"), style="green" if replayed.same else "red"
            )
            _print(replayed.report())
    if as_json:
        print_json(results)
    elif not results:
        out.print("No run of a Python workflow is open.")
    if not all(each["same"] for each in results):
        raise typer.Exit(1)


def diff(a: str, b: str, as_json: bool) -> None:
    found = first_difference(_recording(a), _recording(b))
    if as_json:
        print_json({"same": found is None, "difference": found})
    elif found is None:
        out.print("same")
    else:
        places = [f"{name}, event {seq}" if seq else name for name, seq in ((a, found.seq), (b, found.other_seq))]
        heading = f"They part at the {found.what}{f' of {found.step}' if found.step else ''}:"
        _print([heading, *found.lines((places[0], places[1]))])
    if found:
        raise typer.Exit(1)


def _open_runs_of_code() -> Iterator[str]:
    """Any other run has pinned all that it runs."""
    runs, in_python = connect().runs, {each.name for each in connect().definitions.list() if code_of(each.definition)}
    for status in ("running", "waiting", "sleeping", "paused"):
        for run in runs.list(status=status):
            teams = {step.name for step in runs.get(run.id).steps if step.kind == "team"}
            yield from [run.id] if teams & in_python else ()


def _recording(name: str) -> Recording:
    try:
        return recording_of(content_of(name))
    except Refused as refused:
        raise Stop(f"{name}: {refused}") from None


def _each(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if is_an_id(name) or not Path(name).is_dir():
            yield name
        elif files := sorted(str(file) for file in Path(name).rglob("*") if file.suffix.lower() == ".jsonl"):
            yield from files
        else:
            raise Stop(f"There is no .jsonl file in {name}. `roundel runs export RUN -o {name}` adds one.")


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        out.print(safe(line), style=_STYLES.get(line[:1]))
