"""Finds the tools: those that installed packages offer, and the functions marked `@tool` in `tools/`."""

import linecache
import sys
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, wait
from copy import copy
from importlib.machinery import PathFinder
from importlib.metadata import distribution, entry_points
from pathlib import Path
from threading import Thread
from types import ModuleType
from typing import Any

from roundel.compensation import compensation_tool
from roundel.tools import Tool
from roundel_contracts.entry_points import EntryPointGroup
from roundel_contracts.pools import DEFAULT_POOL, Pool
from roundel_project.findings import FileFinding, UnreadableSource
from roundel_project.module_tools import code_of, is_same_tool, tools_in, unbound_in
from roundel_project.pools import is_discoverable, tool_files
from roundel_project.sources import read_text

IMPORT_SECONDS = 30.0
IMPORT_THREAD = "roundel-import"

_PACKAGE = "roundel_project_tools"
_BUILT_IN_MODULES = {entry.module for entry in distribution("roundel").entry_points.select(group=EntryPointGroup.TOOLS)}

Importer = Callable[[Path, str, float, Pool | None, str], ModuleType | FileFinding]
"""`import_file`, or something that calls it."""


class MissingDependency(FileFinding):
    """A pool's file needs a package or a secret that may be only where the pool runs."""


class ImportTimeout(FileFinding):
    """A file's import has not ended in time."""


class _PoolImportGuard:
    """An import finder that comes first, and stops a file from importing another pool's files."""

    def __init__(self) -> None:
        self.barred: dict[Path, str] = {}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        stem = name.rpartition(".")[2]
        if any(stem in (file.stem, file.parent.name) for file in self.barred):
            found = PathFinder.find_spec(name, path)
            if found and found.origin and (pool := self.barred.get(Path(found.origin))):
                raise ImportError(f"{stem} belongs to the pool {pool}. Move what both need to a file in no pool")


_IMPORT_GUARD = _PoolImportGuard()
_IMPORTABLE: dict[Path, list[str]] = {}
"""The project that was loaded last, with the folders that were put on the import path for it."""


def installed_tools(*, built_in: bool) -> dict[str, Tool[..., Any]]:
    """The tools from entry points: either Roundel's own, or those of other packages."""
    entries = entry_points(group=EntryPointGroup.TOOLS)
    return {entry.name: entry.load() for entry in entries if (entry.module in _BUILT_IN_MODULES) == built_in}


def load_tools(
    project: Path,
    seconds: float = IMPORT_SECONDS,
    pools: Mapping[str, Pool] | None = None,
    served: Collection[str] | None = None,
    importer: Importer | None = None,
    *,
    built_in: bool = True,
) -> tuple[dict[str, Tool[..., Any]], list[FileFinding]]:
    """Import the tools of the `served` pools, or of all. A project's tool replaces a built-in one.

    A file that fails to import, or hangs, is reported, and the others serve.
    """
    project, pools = project.resolve(), pools or {}
    served = (DEFAULT_POOL, *pools) if served is None else served
    tools = installed_tools(built_in=True) if built_in and DEFAULT_POOL in served else {}
    tools |= installed_tools(built_in=False) if DEFAULT_POOL in served else {}
    findings: list[FileFinding] = []
    firsts: dict[str, tuple[str, Tool[..., Any]]] = {}
    methods: dict[str, FileFinding] = {}
    clashes: set[str] = set()
    files = tool_files(project, pools)
    make_importable(project, list(files), reloaded=list(files))
    # The default pool's come first, or they would find a pool's file imported already, and get past the import guard.
    for file, pool in sorted(files.items(), key=lambda each: each[1] != DEFAULT_POOL):
        if pool not in served or not is_discoverable(file):
            continue
        name = file.relative_to(project).as_posix()
        _allow_only((pool,), files)
        module = (importer or import_file)(file, name, seconds, pools.get(pool), _PACKAGE)
        if isinstance(module, FileFinding):
            findings.append(module)
            continue
        methods |= {tool.spec.name: _unserved(tool, project, name) for tool in unbound_in(module)}
        for tool in tools_in(module):
            origin = Path(code_of(tool).co_filename)
            if files.get(origin, pool) != pool and is_discoverable(origin):
                continue  # The tool is served by the pool of the file that defines it.
            if pool == DEFAULT_POOL and tool.function.__module__ in _BUILT_IN_MODULES:
                continue
            first_pool, first = firsts.setdefault(key := tool.spec.name, (pool, tool))
            if first_pool == pool and is_same_tool(first, tool):
                tools[key] = in_pool(tool, pool)
            else:
                message = f"Another tool is called {key!r}. Rename one; until then, neither is served."
                findings.append(FileFinding(name, code_of(tool).co_firstlineno, "", message))
                clashes.add(key)
    _allow_only(served, files)
    findings += (finding for key, finding in methods.items() if key not in firsts)
    tools = {key: tool for key, tool in tools.items() if key not in clashes}
    undoing = [compensation_tool(tool, tool.compensator) for tool in tools.values() if tool.compensator]
    return tools | {each.spec.name: each for each in undoing}, findings


def in_pool(tool: Tool[..., Any], pool: str) -> Tool[..., Any]:
    if pool == DEFAULT_POOL:
        return tool
    tool = copy(tool)
    tool.spec = tool.spec.model_copy(update={"pool": pool})
    return tool


def _allow_only(pools: Collection[str], files: Mapping[Path, str]) -> None:
    _IMPORT_GUARD.barred = {file: pool for file, pool in files.items() if pool not in (DEFAULT_POOL, *pools)}
    if _IMPORT_GUARD.barred and _IMPORT_GUARD not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORT_GUARD)


def make_importable(project: Path, files: list[Path], reloaded: list[Path]) -> None:
    """Let `files` import their neighbours and the project's packages. Modules in `reloaded` are imported again."""
    paths = set(map(str, reloaded))
    # Another project's modules would hide this one's of the same names.
    for other in [each for each in _IMPORTABLE if each != project]:
        added = _IMPORTABLE.pop(other)
        sys.path[:] = [each for each in sys.path if each not in added]
        paths |= {
            str(file) for folder in ("tools", "workflows", "strategies") for file in other.glob(f"{folder}/**/*.py")
        }
    for folder in dict.fromkeys([*(file.parent for file in files), *([project] if files else [])]):
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # Last, so that tools/email.py does not hide the standard library's.
            _IMPORTABLE.setdefault(project, []).append(str(folder))
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if file in paths or (name.partition(".")[0] == _PACKAGE and reloaded == files):
            del sys.modules[name]


def import_file(file: Path, name: str, seconds: float, pool: Pool | None, package: str) -> ModuleType | FileFinding:
    """Import a file with a timeout. It runs in a daemon thread, since nothing can interrupt an import."""
    outcome: Future[ModuleType | FileFinding] = Future()

    def run() -> None:
        try:
            outcome.set_result(_execute(file, package))
        except BaseException as error:
            kind = MissingDependency if pool and _is_missing_dependency(error, pool) else FileFinding
            outcome.set_result(kind(name, _line(error, file), "", _explain(error)))

    thread = Thread(target=run, name=IMPORT_THREAD, daemon=True)
    thread.start()
    if wait([outcome], seconds).done:
        return outcome.result()
    frame = sys._current_frames().get(thread.ident or 0)
    lines = [
        line for each, line in (traceback.walk_stack(frame) if frame else ()) if each.f_code.co_filename == str(file)
    ]
    return import_timeout(name, next(iter(lines), 1), seconds)


def import_timeout(name: str, line: int, seconds: float) -> ImportTimeout:
    message = f"This file was still being imported after {seconds:g} s (ROUNDEL_IMPORT_SECONDS)."
    return ImportTimeout(name, line, "", f"{message} Move what is slow into the tools that need it.")


def _execute(file: Path, package: str) -> ModuleType:
    """Run a module from its text, never from stale bytecode. The file may be in an encoding that Python refuses."""
    sys.modules.setdefault(package, ModuleType(package)).__path__ = [str(file.parent)]
    module = sys.modules[f"{package}.{file.stem}"] = ModuleType(f"{package}.{file.stem}")
    module.__file__, module.__package__, text = str(file), package, read_text(file)
    # Tracebacks must show the text that runs, even after the file is edited.
    linecache.cache[str(file)] = len(text), None, text.splitlines(True), str(file)
    exec(compile(text, file, "exec", dont_inherit=True), vars(module))
    return module


def _unserved(method: Tool[..., Any], project: Path, found_in: str) -> FileFinding:
    code = code_of(method)
    file = Path(code.co_filename)
    name, line = (
        (file.relative_to(project).as_posix(), code.co_firstlineno) if file.is_relative_to(project) else (found_in, 1)
    )
    remedy = "Assign an instance of its class to a variable at the top level of a file in tools/."
    return FileFinding(
        name, line, "", f"The tool {method.spec.name!r} is a method, and has no object to run on. {remedy}"
    )


def _is_missing_dependency(error: BaseException, pool: Pool) -> bool:
    no_secret = isinstance(error, KeyError) and any(error.args == (name,) for name in pool.secrets)
    return no_secret or isinstance(error, ModuleNotFoundError)


def _line(error: BaseException, file: Path) -> int:
    if isinstance(error, SyntaxError) and error.filename == str(file):
        return error.lineno or 1
    frames = traceback.extract_tb(error.__traceback__)
    return next((frame.lineno or 1 for frame in reversed(frames) if frame.filename == str(file)), 1)


def _explain(error: BaseException) -> str:
    if isinstance(error, RuntimeError) and "__set_name__" in str(error):  # Python 3.11 wraps what that raises.
        error = error.__cause__ or error
    if isinstance(error, UnreadableSource):
        return str(error)
    remedy = " Check its name, or install it where Roundel runs." if isinstance(error, ModuleNotFoundError) else ""
    return f"This file cannot be imported: {type(error).__name__}: {str(error).rstrip('.')}.{remedy}"
