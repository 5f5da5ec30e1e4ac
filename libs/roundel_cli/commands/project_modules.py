"""Notes which of a project's own modules its tools import, so that `roundel dev` can read them afresh."""

import sys
from collections.abc import Sequence
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

_MAX_FILES = 10_000

_Stamp = tuple[int, int] | None


class _FreshLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Cached bytecode would pass for an edit of the same length that was saved within the same second."""
        return self.source_to_code(self.get_data(self.path), self.path)


class ProjectModules:
    """A finder of the import system. It also sees imports that fail, and those that a tool makes as it runs."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._names: set[str] = set()
        self._stamps: dict[Path, _Stamp] = {}
        """Of each file as it was read, and of each place where a missing module was looked for."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0].partition("_")[0] == "roundel":  # Its source may lie within the project.
            return None
        finders = (finder for finder in list(sys.meta_path) if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None:
            last = name.rpartition(".")[2]
            for folder in filter(self._is_own, path or sys.path):
                self._note(Path(folder, last))
                self._note(Path(folder, f"{last}.py"))
        elif spec.origin is None and any(map(self._is_own, spec.submodule_search_locations or ())):
            self._names.add(name)  # A folder with no __init__.py, which keeps its modules as attributes.
        elif spec.origin and type(spec.loader) is SourceFileLoader and self._is_own(spec.origin):
            self._names.add(name)
            self._note(Path(spec.origin))
            spec.loader = _FreshLoader(name, spec.origin)
        return spec

    def forget_if_changed(self) -> bool:
        """All of them, since any may hold what it took from the one that changed."""
        if all(_stamp(file) == stamp for file, stamp in list(self._stamps.items())):
            return False
        names, self._names, self._stamps = self._names, set(), {}
        for name in list(names):
            sys.modules.pop(name, None)
        invalidate_caches()
        return True

    def _is_own(self, location: str) -> bool:
        path = Path(location)
        if path.is_relative_to(sys.base_prefix) and not self._project.is_relative_to(sys.base_prefix):
            return False  # Python itself is installed within the project.
        return path.is_relative_to(self._project) and not any(
            part.startswith(".") or part == "site-packages" for part in path.relative_to(self._project).parts
        )

    def _note(self, file: Path) -> None:
        if len(self._stamps) < _MAX_FILES:
            self._stamps.setdefault(file, _stamp(file))


def _stamp(file: Path) -> _Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
