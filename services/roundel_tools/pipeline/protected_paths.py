"""The paths that no tool may write: those that decide what tools may do, and code that runs outside the sandbox."""

import os
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from roundel_stack.cache import cache_folder

_PROJECT_ENTRIES = (
    "roundel.yaml",
    "roundel.yml",
    "agents",
    "teams",
    "workflows",
    "skills",
    "tools",
    "strategies",
    "plugins",
)
_ANYWHERE = (".git", ".claude", ".mcp.json")
_MODULES = (".py", ".pyc", ".so", ".pth")
_METADATA = (".dist-info", ".egg-info")
"""Folders whose entry points Roundel would load."""


@dataclass
class Imports:
    """The folders in which a process looks for modules, and the modules that it has imported."""

    folders: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)

    @classmethod
    def here(cls) -> "Imports":
        files = (getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values()))
        return cls(
            {*map(os.path.realpath, list(sys.path))}, {*sys.modules}, {it for it in files if isinstance(it, str)}
        )

    def add(self, other: "Imports") -> None:
        self.folders, self.names = self.folders | other.folders, self.names | other.names
        self.files = self.files | other.files


CHILD_IMPORTS = Imports()
"""The imports of a worker's children. The worker writes files, but only they import the project."""


def why_unwritable(path: Path, named: Path, root: Path, project: Path, programs: Collection[Path]) -> str | None:
    """Return why a file is protected, as the rest of a sentence, or None. `path` is `named` with links resolved."""
    places = (place for place in (*_protected_folders(project), *programs) if not root.is_relative_to(place))
    if any(_has_protected_name(each, root, project) for each in (path, named)) or any(map(path.is_relative_to, places)):
        return "is the operator's configuration or code, which tools may not change."
    if _is_importable(path, root):
        return (
            "could be imported as the operator's code, so tools may not write it. Put it in a folder with a hyphen in "
            "its name, or have the operator set `files` to a folder apart from the project's code."
        )
    return None


def _has_protected_name(path: Path, root: Path, project: Path) -> bool:
    if path.is_relative_to(root) and any(part.lower() in _ANYWHERE for part in path.relative_to(root).parts):
        return True
    if any(os.path.lexists(above / "pyvenv.cfg") for above in path.parents if above.is_relative_to(root)):
        return True
    inside = path.relative_to(project).parts if path.is_relative_to(project) else ()
    return bool(inside) and inside[0].lower() in _PROJECT_ENTRIES


def _protected_folders(project: Path) -> Iterator[Path]:
    """The programs that Roundel runs, and wherever the links among the operator's files lead."""
    links: list[Path] = [cache_folder(), Path(sys.prefix), Path(sys.base_prefix)]
    for entry in project.iterdir():
        if entry.name.lower() in (*_PROJECT_ENTRIES, *_ANYWHERE):
            links.append(entry)
            if entry.name != ".git":
                links += filter(Path.is_symlink, entry.rglob("*"))
    return (Path(os.path.realpath(link)) for link in links)


def _is_importable(path: Path, root: Path) -> bool:
    """Whether a file could be imported. It need not exist: a library's optional import would find a new `brotli.py`."""
    if path.suffix.lower() not in _MODULES and not any(part.lower().endswith(_METADATA) for part in path.parts):
        return False
    (imports := Imports.here()).add(CHILD_IMPORTS)
    for folder in map(Path, imports.folders):
        if folder in path.parents:
            first, *_ = parts = path.relative_to(folder).parts
            reachable = first.lower().endswith(_METADATA) or all(part.isidentifier() for part in parts[:-1])
            # From above the root, the first name is the operator's choice, and counts only if it is in use.
            if reachable and (folder.is_relative_to(root) or first in imports.names):
                return True
    return str(path) in imports.files
