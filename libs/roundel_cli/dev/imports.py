"""Notes which of a project's own modules its tools import, so that `roundel dev` can read them afresh."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

_MAX_FILES = 10_000

_Stamp = list[int] | None


class _FreshLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Compile from source. Cached bytecode would hide an edit of the same length, saved within the same second."""
        return self.source_to_code(self.get_data(self.path), self.path)


class ProjectModules:
    """A finder of the import system. It also sees imports that fail, and those that a tool makes as it runs.

    The worker's children inherit it, and tell `roundel dev` of what they see through the file `notes`.
    """

    def __init__(self, project: Path, notes: Path) -> None:
        self._project = project
        self._notes = notes
        self._owner = os.getpid()
        self._noted: set[Path] = set()
        self._bytes_read = 0
        notes.write_bytes(b"")
        self._stamps: dict[Path, _Stamp] = {}
        """The time and size of each imported file, and of each place where a missing module was looked for."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if os.getpid() == self._owner or name.partition(".")[0].partition("_")[0] == "roundel":
            return None  # Roundel's source may lie within the project.
        finders = (finder for finder in list(sys.meta_path) if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None:
            last = name.rpartition(".")[2]
            for folder in filter(self._is_own, path or sys.path):
                self._note(Path(folder, last))
                self._note(Path(folder, f"{last}.py"))
        elif spec.origin and type(spec.loader) is SourceFileLoader and self._is_own(spec.origin):
            self._note(Path(spec.origin))
            spec.loader = _FreshLoader(name, spec.origin)
        return spec

    def forget_if_changed(self) -> bool:
        """True if any imported file has changed. All are then forgotten, since the project is imported afresh."""
        with self._notes.open("rb") as notes:
            notes.seek(self._bytes_read)
            for line in (each for each in notes if each.endswith(b"\n")):
                self._bytes_read += len(line)
                file, stamp = json.loads(line)
                if len(self._stamps) < _MAX_FILES:
                    self._stamps.setdefault(Path(file), stamp)
        if all(_stamp(file) == stamp for file, stamp in self._stamps.items()):
            return False
        self._notes.write_bytes(b"")
        self._stamps, self._bytes_read = {}, 0
        return True

    def _is_own(self, location: str) -> bool:
        path = Path(location)
        if path.is_relative_to(sys.base_prefix) and not self._project.is_relative_to(sys.base_prefix):
            return False  # Python itself is installed within the project.
        return path.is_relative_to(self._project) and not any(
            part.startswith(".") or part == "site-packages" for part in path.relative_to(self._project).parts
        )

    def _note(self, file: Path) -> None:
        if file not in self._noted and len(self._noted) < _MAX_FILES:
            self._noted.add(file)
            with suppress(OSError), self._notes.open("ab", buffering=0) as notes:
                notes.write(json.dumps([str(file), _stamp(file)]).encode() + b"\n")


def _stamp(file: Path) -> _Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return [status.st_mtime_ns, status.st_size]
