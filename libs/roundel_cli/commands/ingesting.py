"""`roundel memory ingest`: finds the files, and sends them a few at a time."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from rich.progress import MofNCompleteColumn, Progress

from roundel.errors import ApiError
from roundel_cli.commands.connecting import connect
from roundel_cli.failing import Stop
from roundel_cli.terminal.output import complain, err, out, print_json, say, warn
from roundel_contracts.base import Json
from roundel_contracts.documents import Ingested, Outcome
from roundel_values.json_values import clean_text

_PASSED_OVER = ("node_modules", "__pycache__")
_MARKS_OF_A_PROJECT = ("roundel.yaml", ".roundel", ".git")
_FILES_AT_ONCE, _BYTES_AT_ONCE = 20, 256 * 1024
_LARGEST = 1024**3
"""Not even read. The server's limit is usually far lower."""


def ingest(paths: Sequence[Path], collection: str, metadata: dict[str, Json], root: Path | None, as_json: bool) -> None:
    outcomes: list[Outcome] = []

    def report(outcome: Outcome) -> None:
        outcomes.append(outcome)
        if outcome.error or outcome.note:
            (complain if outcome.error else warn)(f"{outcome.id}: {outcome.error or outcome.note}")

    files, documents, note = _found(paths, root, report), connect().documents, ""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task("Ingesting", total=len(files) + len(outcomes))
        for batch in _batches(files, report):
            try:
                ingested = documents.upload(batch, collection, metadata=metadata)
                note, results = ingested.note or note, list(ingested.documents)
            except ApiError as error:
                if error.status != 413:
                    raise
                results = [_failed(id, str(error)) for id in batch]
            for outcome in results:
                report(outcome)
            progress.update(bar, completed=len(outcomes))
    whole = Ingested(collection=collection, documents=tuple(outcomes), note=note)
    print_json(whole) if as_json else _sum_up(whole)
    if whole.failed:
        sys.exit(1)


def _found(paths: Sequence[Path], root: Path | None, report: Callable[[Outcome], None]) -> dict[str, Path]:
    """By id: the path from the project's folder, or outside a project from the folder above what was named."""
    files: dict[str, Path] = {}
    for given in paths:
        path = Path(os.path.abspath(given))  # noqa: PTH100 - a link keeps its own name
        if not path.exists():
            raise Stop(f"There is no file or folder {given}.")
        base = Path(os.path.abspath(root)) if root else _project_of(path) or path.parent  # noqa: PTH100
        if not path.is_relative_to(base):
            raise Stop(f"{given} is not under --root {root}.")
        for file in _walk(path, report) if path.is_dir() else [path]:
            id = clean_text(file.relative_to(base).as_posix() if file != base else file.name)
            if files.setdefault(id, file) != file:
                raise Stop(f"{files[id]} and {file} would both be {id!r}. Give --root, a folder above both.")
    if not files:
        raise Stop("There are no files there. Hidden ones are passed over, unless they are named.")
    return files


def _project_of(path: Path) -> Path | None:
    marked = (each for each in (path, *path.parents) if any(os.path.lexists(each / it) for it in _MARKS_OF_A_PROJECT))
    return next(marked, None)


def _walk(folder: Path, report: Callable[[Outcome], None]) -> Iterator[Path]:
    def unlisted(error: OSError) -> None:
        report(_failed(clean_text(error.filename), f"The folder cannot be listed: {error.strerror}."))

    for above, folders, names in os.walk(folder, onerror=unlisted):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _PASSED_OVER)
        yield from (Path(above, name) for name in sorted(names) if not name.startswith((".", "~$")))


def _batches(files: Mapping[str, Path], report: Callable[[Outcome], None]) -> Iterator[dict[str, bytes]]:
    """A large file goes alone, so that it alone is refused if it is too large."""
    batch: dict[str, bytes] = {}
    for id, file in files.items():
        try:
            content = _content(file)
        except OSError as error:
            report(_failed(id, f"It cannot be read: {error.strerror or error}."))
            continue
        if batch and (len(batch) == _FILES_AT_ONCE or sum(map(len, batch.values())) + len(content) > _BYTES_AT_ONCE):
            yield batch
            batch = {}
        batch[id] = content
    if batch:
        yield batch


def _content(file: Path) -> bytes:
    if file.stat().st_size > _LARGEST:
        raise OSError("it is over 1 GiB")
    if not file.is_file():
        raise OSError("it is no ordinary file")
    return file.read_bytes()


def _failed(id: str, error: str) -> Outcome:
    return Outcome(id=id, status="failed", error=error)


def _sum_up(whole: Ingested) -> None:
    counts = ", ".join(f"{count} {status}" for status, count in Counter(it.status for it in whole.documents).items())
    chunks = sum(each.chunks for each in whole.documents)
    out.print(f"{whole.collection}: {counts}; {chunks} chunk{'s' * (chunks != 1)}.")
    if whole.note:
        say(whole.note)
