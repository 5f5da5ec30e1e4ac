"""Finds the functions marked `@strategy`, in installed packages and in `strategies/`."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path

from roundel_contracts.entry_points import EntryPointGroup
from roundel_contracts.views import StrategyView
from roundel_core.strategies import BUILT_IN
from roundel_core.strategies.custom import (
    Strategy,
)
from roundel_core.strategies.evaluation import UserStrategies
from roundel_project.findings import FileFinding, UnreadableSource
from roundel_project.pools import is_discoverable
from roundel_project.sources import files_in, read_text
from roundel_project.tools import IMPORT_SECONDS, Importer, import_file, make_importable

_PACKAGE = "roundel_project_strategies"


@dataclass(frozen=True)
class LoadedStrategies(UserStrategies):
    """The users' strategies that this process has imported, and what was wrong with the others."""

    findings: list[FileFinding] = field(default_factory=list)

    @property
    def known(self) -> dict[str, StrategyView]:
        """The users' strategies together with the built-in ones."""
        return BUILT_IN | {name: each.about for name, each in self.own.items()}


def load_strategies(
    project: Path, seconds: float = IMPORT_SECONDS, importer: Importer = import_file
) -> LoadedStrategies:
    """Import the users' strategies. A file that fails to import, or hangs, is reported and skipped."""
    loaded = LoadedStrategies()
    for place, found in (*_installed(), *_in_files(project.resolve(), seconds, importer)):
        if isinstance(found, FileFinding):
            loaded.findings.append(found)
        elif (name := found.about.name) in BUILT_IN or loaded.own.setdefault(name, found) is not found:
            loaded.findings.append(FileFinding(place, 1, "", f"Another strategy is called {name!r}. Rename this."))
    return loaded


def _installed() -> Iterator[tuple[str, Strategy | FileFinding]]:
    for entry in entry_points(group=EntryPointGroup.STRATEGIES):
        place = f"the entry point {entry.value}"
        try:
            if not isinstance(found := entry.load(), Strategy):
                found = FileFinding(place, 1, "", f"{entry.value} is no strategy. Mark it with @strategy.")
        except (Exception, SystemExit) as error:
            found = FileFinding(place, 1, "", f"This cannot be imported: {type(error).__name__}: {error}")
        yield place, found


def _in_files(project: Path, seconds: float, importer: Importer) -> Iterator[tuple[str, Strategy | FileFinding]]:
    if files := files_in(project, "strategies", (".py",)):
        make_importable(project, [*files_in(project, "tools", (".py",)), *files], reloaded=files)
        if hidden := list(_hidden_imports(project, files)):
            yield from ((each.file, each) for each in hidden)
            return
    for file in filter(is_discoverable, files):
        place = file.relative_to(project).as_posix()
        module = importer(file, place, seconds, None, _PACKAGE)
        if isinstance(module, FileFinding):
            yield place, module
            continue
        marked = (each for each in vars(module).values() if isinstance(each, Strategy))
        yield from ((place, each) for each in marked if each.function.__module__ == module.__name__)


def _hidden_imports(project: Path, files: list[Path]) -> Iterator[FileFinding]:
    """Imports of a module of `strategies/` that would get one of that name in `tools/` or `workflows/`."""
    others = {file.stem for folder in ("tools", "workflows") for file in files_in(project, folder, (".py",))}
    for file in files if (both := others & {each.stem for each in files}) else ():
        with suppress(UnreadableSource, SyntaxError, ValueError, RecursionError):  # Its importer reports that.
            for node in ast.walk(ast.parse(read_text(file))):
                if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level):
                    names = {each.name for each in node.names} if isinstance(node, ast.Import) else {node.module}
                    for name in sorted((both & names) - {file.stem}):
                        message = f"{name} is in tools/ or workflows/ too. No strategy file loads until one is renamed."
                        yield FileFinding(file.relative_to(project).as_posix(), node.lineno, "", message)
