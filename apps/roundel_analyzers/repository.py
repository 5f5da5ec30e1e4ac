"""Lists a repository's files, and tells its tests from its source."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from roundel.tools import ToolContext, ToolError
from roundel_tools.pipeline.environment import environment_of

MAX_FILES = 100_000
MAX_PYTHON_FILES = 10_000

_GENERATED = {".git", ".hg", ".svn", ".tox", ".nox", ".eggs", "__pycache__", "node_modules", "site-packages"}
_BUILT = {"build", "dist", "_build"}
_NOT_SHIPPED = {"docs", "doc", "examples", "bench", "benchmarks", "setup.py", "noxfile.py"}


@dataclass
class Repository:
    ctx: ToolContext
    root: Path
    hidden: list[Path]
    """The paths that the analyzers may not read, from the root."""
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    """The symlinks that stay inside the repository, each with its relative target."""
    unreadable_paths: dict[str, str] = field(default_factory=dict)
    """The paths that may hold source but cannot be read, each with the reason."""

    @classmethod
    def at(cls, ctx: ToolContext, path: str) -> "Repository":
        root = folder_at(ctx, path)
        found = cls(ctx, root, environment_of(ctx).hidden(root, lambda: ctx.cancelled))
        if environment_of(ctx).read_denials:
            found._hide_denied()
        found._scan()
        if not found.python:
            what = "has no Python files" if found.files else "is empty"
            what = "has no Python files that Roundel may read" if found.unreadable_paths else what
            raise ToolError(
                f"The folder {root.name if path == '.' else path!r} {what}. Name the folder of a Python repository."
            )
        if len(found.python) > MAX_PYTHON_FILES:
            raise ToolError(f"{path!r} has over {MAX_PYTHON_FILES} Python files. Name a part of it.")
        return found

    @cached_property
    def python(self) -> list[str]:
        return [file for file in self.files if file.endswith(".py")]

    @cached_property
    def all_but_tests(self) -> list[str]:
        return _require_any([file for file in self.python if not _is_for_testing(file)])

    @cached_property
    def scripts(self) -> list[str]:
        """The files without an extension whose first line says that Python runs them."""
        bare = (file for file in self.files if "." not in file.rpartition("/")[2] and not _is_for_testing(file))
        return [file for file in bare if _is_python_script(self.root / file)]

    @cached_property
    def sources(self) -> list[str]:
        """The Python files that the repository ships: not its tests, docs or examples."""
        return _require_any([file for file in self.all_but_tests if _is_shipped(file)])

    @cached_property
    def import_roots(self) -> list[str]:
        """The folders that hold the repository's top-level packages."""
        shipped = (file for file in self.python if _is_shipped(file) and not _is_for_testing(file))
        roots = {self.root_of(file) for file in shipped if file.endswith("/__init__.py") or file.startswith("src/")}
        # A root in a folder that is itself imported from would turn `app/models/` into a top package, as `models`.
        return [*sorted(root for root in roots if root != "." and root not in self._importing_folders), "."]

    def root_of(self, file: str) -> str:
        """The folder from which a file's module is named."""
        if file.startswith("src/") and "src" not in self._packages:
            return "src"
        above = PurePosixPath(file).parents
        top = next((each for each in reversed(above) if str(each) in self._packages), None)
        return str(top.parent if top else above[0])

    @cached_property
    def _packages(self) -> set[str]:
        return {file.removesuffix("/__init__.py") for file in self.python if file.endswith("/__init__.py")}

    @cached_property
    def _importing_folders(self) -> set[str]:
        return {file.rpartition("/")[0] for file in self.python if not file.endswith("/setup.py")} - {"src"}

    def _hide_denied(self) -> None:
        """Hide the files that a rule denies `read_file`, since a finding or a test could show what they hold."""
        environment, file_root = environment_of(self.ctx), self.ctx.path(".")
        self.hidden.append(Path(".git"))  # Its history may hold them too.
        hidden = {self.root / path for path in self.hidden}

        def denied(path: Path) -> list[Path]:
            """A folder with only denied files is hidden whole, since each hidden path is a mount in the sandbox."""
            if not path.is_dir():
                return [path] if environment.denies_reading(path.relative_to(file_root).as_posix()) else []
            entries = [each for each in path.iterdir() if each not in hidden and not each.is_symlink()]
            found = [it for each in entries for it in denied(each)]
            return [path] if found and found == entries and path != self.root else found

        for path in denied(self.root):
            self.hidden.append(name := path.relative_to(self.root))
            has_python = path.suffix == ".py" or (path.is_dir() and any(path.rglob("*.py")))
            if has_python and not self._is_in_generated(name):
                self.unreadable_paths[name.as_posix()] = "A rule in roundel.yaml denies reading this."

    def _is_in_generated(self, path: Path) -> bool:
        return any(_is_generated(self.root / each, self.root) for each in (path, *path.parents[:-1]))

    def _scan(self) -> None:
        hidden = {str(self.root / path) for path in self.hidden}
        for path in _walk(self.root, hidden):
            name = path.relative_to(self.root).as_posix()
            if not path.is_symlink():
                (self.folders if path.is_dir() else self.files).append(name)
            elif (target := Path(os.path.realpath(path))).is_relative_to(self.root):
                self.links[name] = os.path.relpath(target, path.parent)
            elif name.endswith(".py"):
                self.unreadable_paths[name] = (
                    "It is a link that leads out of the repository. Name a folder that holds both."
                )
            if self.ctx.cancelled:
                raise ToolError("The call was cancelled.")
            if len(self.files) + len(self.folders) + len(self.links) > MAX_FILES:
                raise ToolError(f"The repository has over {MAX_FILES} files. Name a part of it.")
        self.files.sort()
        for path in self.hidden:
            if _is_unlistable(self.root / path) and not self._is_in_generated(path):
                self.unreadable_paths[path.as_posix()] = (
                    "Roundel may not list this folder. Let it, or move the folder away."
                )
        self.unreadable_paths = {
            name: why for name, why in self.unreadable_paths.items() if _is_shipped(name) and not _is_for_testing(name)
        }


def folder_at(ctx: ToolContext, path: str) -> Path:
    if not os.path.isdir(folder := ctx.path(path)):  # noqa: PTH112 - never raises
        raise ToolError(
            f"There is no folder {path[:200]!r}. Name a repository's folder, under `files` of roundel.yaml."
        )
    return folder


def is_test_file(file: str) -> bool:
    name = file.rpartition("/")[2]
    return name.endswith(".py") and (name.startswith("test_") or name.endswith("_test.py"))


def _is_for_testing(file: str) -> bool:
    return is_test_file(file) or not {"tests", "test", "tests.py", "conftest.py"}.isdisjoint(file.lower().split("/"))


def _is_python_script(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as stream:
        first = stream.readline(200)
        return first.startswith(b"#!") and b"python" in first
    return False


def _is_shipped(file: str) -> bool:
    return file.partition("/")[0].lower() not in _NOT_SHIPPED and "/." not in f"/{file}"


def _require_any(files: list[str]) -> list[str]:
    if not files:
        raise ToolError("The only Python here is tests, docs or examples. Name the folder that holds the source too.")
    return files


def _walk(root: Path, hidden: set[str]) -> Iterator[Path]:
    for above, folders, files in os.walk(root):
        here = Path(above)
        folders[:] = [
            name for name in folders if str(here / name) not in hidden and not _is_generated(here / name, root)
        ]
        yield from (here / name for name in (*folders, *files) if str(here / name) not in hidden)


def _is_unlistable(path: Path) -> bool:
    return os.path.isdir(path) and not os.access(path, os.R_OK | os.X_OK)  # noqa: PTH112 - never raises


def _is_generated(folder: Path, root: Path) -> bool:
    """Whether a folder was made by a program, such as a build or a virtual environment."""
    marks = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
    built = (folder.parent == root and folder.name in _BUILT) or any(os.path.lexists(folder / it) for it in marks)
    return folder.name in _GENERATED or (built and not os.path.lexists(folder / "__init__.py"))
