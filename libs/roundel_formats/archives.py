"""Reads a bundle's files from a folder or an archive, and packs them. Paths that leave the folder are refused."""

import gzip
import io
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import IO, TypeAlias

from roundel_contracts.plugins import MAX_BUNDLE_BYTES
from roundel_values.json_values import digest

Files: TypeAlias = Mapping[str, bytes]
_Entry: TypeAlias = tuple[str, Callable[[], IO[bytes] | None] | None]
"""A file's name, and a function that opens it if it is a regular file."""

MAX_FILES = 2000

_MAX_ENTRIES = 10 * MAX_FILES
_TOO_LARGE = f"Unpacked, it is over {MAX_BUNDLE_BYTES >> 20} MiB. Leave out what it does not need."
_TOO_MANY = f"It has over {MAX_FILES} files. Leave out what it does not need."
_DAMAGE = (
    tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError,
)  # fmt: skip


class BadArchive(Exception):
    """A bundle's files cannot be read. The message says why, and what to do."""


def files_of_folder(folder: Path) -> dict[str, bytes]:
    try:
        return _read_entries(_walk(folder, ""))
    except OSError as error:
        raise BadArchive(f"{error.filename} cannot be read: {error.strerror}.") from None


def files_of_archive(content: bytes) -> dict[str, bytes]:
    """The files of a zip, or of a tar with or without gzip. A single enclosing folder is stripped."""
    try:
        files = _read_entries(_zip_entries(content) if content.startswith(b"PK") else _tar_entries(content))
    except _DAMAGE:
        raise BadArchive("It is not a whole .tar.gz, .tar or .zip without a password. Pack it again.") from None
    if len({name.partition("/")[0] for name in files}) == 1 and all("/" in name for name in files):
        return {name.partition("/")[2]: content for name, content in files.items()}
    return files


def packed(files: Files) -> bytes:
    """The files as a reproducible .tar.gz."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name in sorted(files):
            entry = tarfile.TarInfo(name)
            entry.size = len(files[name])
            archive.addfile(entry, io.BytesIO(files[name]))
    return gzip.compress(buffer.getvalue(), 6, mtime=0)


def digest_of(files: Files) -> str:
    return digest({name: sha256(content).hexdigest() for name, content in files.items()})


def write(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _walk(folder: Path, above: str) -> Iterator[_Entry]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if _is_ignored(entry.name):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(Path(entry), f"{above}{entry.name}/")
        else:
            yield above + entry.name, partial(_opened, Path(entry)) if entry.is_file(follow_symlinks=False) else None


def _opened(file: Path) -> IO[bytes]:
    return file.open("rb")


def _zip_entries(content: bytes) -> Iterator[_Entry]:
    if content.count(b"PK\x01\x02") > _MAX_ENTRIES:  # Checked before the directory is parsed.
        raise BadArchive(_TOO_MANY)
    archive = zipfile.ZipFile(io.BytesIO(content))
    for entry in archive.infolist():
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # Others unpack with no bound.
            raise BadArchive("It uses an unusual compression. Pack it with the usual one, deflate.")
        if not entry.filename.endswith(("/", "\\")):
            regular = stat.S_IFMT(entry.external_attr >> 16) in (0, stat.S_IFREG)
            yield entry.orig_filename, partial(archive.open, entry) if regular else None


def _tar_entries(content: bytes) -> Iterator[_Entry]:
    if content.startswith(b"\x1f\x8b"):
        most = MAX_BUNDLE_BYTES + 2048 * MAX_FILES  # Leaves room for tar's headers.
        if len(content := gzip.GzipFile(fileobj=io.BytesIO(content)).read(most + 1)) > most:
            raise BadArchive(_TOO_LARGE)
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        for nth, entry in enumerate(archive):
            if nth > _MAX_ENTRIES:
                raise BadArchive(_TOO_MANY)
            if not entry.isdir():
                yield entry.name, partial(archive.extractfile, entry) if entry.isreg() else None


def _read_entries(entries: Iterator[_Entry]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    room = MAX_BUNDLE_BYTES
    for given, opener in entries:
        parts = _parts(given)
        if opener is None:
            raise BadArchive(f"{given[:200]!r} is a link or a device. A bundle holds only regular files.")
        if any(map(_is_ignored, parts)):
            continue
        if (name := "/".join(parts)) in files:
            raise BadArchive(f"{name!r} is in it twice. Pack it again.")
        with opener() or io.BytesIO() as file:
            files[name] = file.read(room + 1)
        if (room := room - len(files[name])) < 0 or len(files) > MAX_FILES:
            raise BadArchive(_TOO_LARGE if room < 0 else _TOO_MANY)
    if both := files.keys() & {str(folder) for name in files for folder in Path(name).parents}:
        raise BadArchive(f"{min(both)!r} is both a file and a folder. Pack it again.")
    return files


def _parts(name: str) -> list[str]:
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    if not parts or name.startswith(("/", "\\")) or ".." in parts or parts[0][1:2] == ":":
        raise BadArchive(f"The path {name[:200]!r} leaves the bundle's folder. Pack it from inside that folder.")
    if not name.isprintable() or len(name.encode()) > 240:
        raise BadArchive(f"The path {name[:200]!a} is too long, or holds a control character. Rename it.")
    return parts


def _is_ignored(name: str) -> bool:
    """Whether a file is left out of a bundle. Hidden files are, so that `.env` and `.git` are never sent."""
    return name.startswith(".") or name in ("__pycache__", "__MACOSX")
