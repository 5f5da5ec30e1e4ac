"""`roundel memory ingest`: finds the files, and uploads them a few at a time."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated

from rich.progress import MofNCompleteColumn, Progress
from typer import Argument, Option

from roundel.errors import ApiError, IngestionFailed
from roundel_cli.client import connect
from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson
from roundel_cli.parsers import parse_object
from roundel_cli.terminal.output import err, out, print_error, print_json, print_status, print_warning
from roundel_contracts.documents import Ingested, Outcome
from roundel_values.json_values import clean_text

_SKIPPED_FOLDERS = ("node_modules", "__pycache__")
_PROJECT_MARKERS = ("roundel.yaml", ".roundel", ".git")
_BATCH_FILES, _BATCH_BYTES = 20, 256 * 1024
_MAX_FILE_BYTES = 1024**3
"""A larger file is not even read. The server's limit is usually far lower."""


CollectionOption = Annotated[str, Option("--collection", "-c", help="The collection's name.")]


def ingest(
    paths: Annotated[list[Path], Argument(help="Files or folders.")],
    collection: CollectionOption = "default",
    metadata: Annotated[list[str] | None, Option(help="For every file: KEY=VALUE, or a JSON object.")] = None,
    root: Annotated[Path | None, Option(help="Ids are paths from here. By default, from the project's folder.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add files, or replace them. One that cannot be read is reported, and the rest go in."""
    fields = parse_object("--metadata", metadata or ())
    outcomes: list[Outcome] = []

    def report(outcome: Outcome) -> None:
        outcomes.append(outcome)
        if outcome.error or outcome.note:
            (print_error if outcome.error else print_warning)(f"{outcome.id}: {outcome.error or outcome.note}")

    files, documents, note = _find_files(paths, root, report), connect().documents, ""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task("Ingesting", total=len(files) + len(outcomes))
        for batch in _batches(files, report):
            try:
                ingested = documents.upload(batch, collection, metadata=fields, strict=True)
            except IngestionFailed as error:
                ingested = error.result
            except ApiError as error:
                if error.status != 413:
                    raise
                ingested = Ingested(collection=collection, documents=tuple(_failed(id, str(error)) for id in batch))
            note = ingested.note or note
            for outcome in ingested.documents:
                report(outcome)
            progress.update(bar, completed=len(outcomes))
    whole = Ingested(collection=collection, documents=tuple(outcomes), note=note)
    print_json(whole) if as_json else _print_summary(whole)
    if whole.failed:
        sys.exit(1)


def _find_files(paths: Sequence[Path], root: Path | None, report: Callable[[Outcome], None]) -> dict[str, Path]:
    """The files by document id, which is the path from the project's folder, or else from the named path's parent."""
    files: dict[str, Path] = {}
    for given in paths:
        path = Path(os.path.abspath(given))  # noqa: PTH100 - a link keeps its own name
        if not path.exists():
            raise CommandError(f"There is no file or folder {given}.")
        base = Path(os.path.abspath(root)) if root else _project_folder(path) or path.parent  # noqa: PTH100
        if not path.is_relative_to(base):
            raise CommandError(f"{given} is not under --root {root}.")
        for file in _walk(path, report) if path.is_dir() else [path]:
            id = clean_text(file.relative_to(base).as_posix() if file != base else file.name)
            if files.setdefault(id, file) != file:
                raise CommandError(f"{files[id]} and {file} would both be {id!r}. Give --root, a folder above both.")
    if not files:
        raise CommandError("There are no files there. Hidden ones are passed over, unless they are named.")
    return files


def _project_folder(path: Path) -> Path | None:
    marked = (each for each in (path, *path.parents) if any(os.path.lexists(each / it) for it in _PROJECT_MARKERS))
    return next(marked, None)


def _walk(folder: Path, report: Callable[[Outcome], None]) -> Iterator[Path]:
    def unlisted(error: OSError) -> None:
        report(_failed(clean_text(error.filename), f"The folder cannot be listed: {error.strerror}."))

    for above, folders, names in os.walk(folder, onerror=unlisted):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SKIPPED_FOLDERS)
        yield from (Path(above, name) for name in sorted(names) if not name.startswith((".", "~$")))


def _batches(files: Mapping[str, Path], report: Callable[[Outcome], None]) -> Iterator[dict[str, bytes]]:
    """The files' contents, in batches. A large file goes alone, so that its refusal affects no other."""
    batch: dict[str, bytes] = {}
    for id, file in files.items():
        try:
            content = _content(file)
        except OSError as error:
            report(_failed(id, f"It cannot be read: {error.strerror or error}."))
            continue
        if batch and (len(batch) == _BATCH_FILES or sum(map(len, batch.values())) + len(content) > _BATCH_BYTES):
            yield batch
            batch = {}
        batch[id] = content
    if batch:
        yield batch


def _content(file: Path) -> bytes:
    if file.stat().st_size > _MAX_FILE_BYTES:
        raise OSError("it is over 1 GiB")
    if not file.is_file():
        raise OSError("it is no ordinary file")
    return file.read_bytes()


def _failed(id: str, error: str) -> Outcome:
    return Outcome(id=id, status="failed", error=error)


def _print_summary(whole: Ingested) -> None:
    counts = ", ".join(f"{count} {status}" for status, count in Counter(it.status for it in whole.documents).items())
    chunks = sum(each.chunks for each in whole.documents)
    out.print(f"{whole.collection}: {counts}; {chunks} chunk{'s' * (chunks != 1)}.")
    if whole.note:
        print_status(whole.note)
