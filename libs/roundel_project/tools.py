"""Finds the tools: those that installed packages offer, and the functions marked `@tool` in `tools/`."""

import sys
import traceback
from concurrent.futures import Future, wait
from importlib.metadata import entry_points
from pathlib import Path
from threading import Thread
from types import ModuleType
from typing import Any

from roundel.tools import Tool
from roundel_project.findings import Finding, Unreadable
from roundel_project.sources import files_in, read_text

IMPORT_SECONDS = 30.0

_PACKAGE = "roundel_project_tools"


def load_tools(project: Path, seconds: float = IMPORT_SECONDS) -> tuple[dict[str, Tool[..., Any]], list[Finding]]:
    """A file that fails to import, or hangs, is reported; the others serve. A project's tool replaces a built-in."""
    tools = {entry.name: entry.load() for entry in entry_points(group="roundel.tools")}
    findings: list[Finding] = []
    homes: dict[str, str] = {}
    project = project.resolve()
    files = files_in(project, "tools", (".py",))
    _prepare_imports(project, files)
    for file in files:
        name = file.relative_to(project).as_posix()
        if file.name.startswith(("_", "test_")):
            continue
        module = _import(file, name, seconds)
        if isinstance(module, Finding):
            findings.append(module)
            continue
        for tool in (each for each in vars(module).values() if isinstance(each, Tool)):
            key, home = tool.spec.name, _home(tool)
            if homes.setdefault(key, home) == home:
                tools[key] = tool
            else:
                message = f"Another tool is called {key!r}. Rename one; until then, neither is served."
                findings.append(Finding(name, tool.function.__code__.co_firstlineno, "", message))
                tools.pop(key, None)
    return tools, findings


def _prepare_imports(project: Path, files: list[Path]) -> None:
    """Tools may import their neighbours and the project's packages. What they imported before is read afresh."""
    for folder in dict.fromkeys([*(file.parent for file in files), *([project] if files else [])]):
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # Last, so that tools/email.py does not hide the standard library's.
    paths = set(map(str, files))
    for name, module in list(sys.modules.items()):
        if vars(module).get("__file__") in paths if isinstance(module, ModuleType) else False:
            del sys.modules[name]


def _import(file: Path, name: str, seconds: float) -> ModuleType | Finding:
    """In a thread that can be left behind, since nothing can stop it."""
    outcome: Future[ModuleType | Finding] = Future()

    def run() -> None:
        try:
            outcome.set_result(_execute(file))
        except BaseException as error:
            outcome.set_result(Finding(name, _line(error, file), "", _explain(error)))

    thread = Thread(target=run, name="roundel-import", daemon=True)
    thread.start()
    if wait([outcome], seconds).done:
        return outcome.result()
    frame = sys._current_frames().get(thread.ident or 0)
    lines = [
        line for each, line in (traceback.walk_stack(frame) if frame else ()) if each.f_code.co_filename == str(file)
    ]
    message = f"This file was still being imported after {seconds:g} s (ROUNDEL_IMPORT_SECONDS)."
    return Finding(name, next(iter(lines), 1), "", f"{message} Move what is slow into the tools that need it.")


def _execute(file: Path) -> ModuleType:
    """From its text, which may be in an encoding that Python itself refuses, and never from stale bytecode."""
    package = sys.modules.setdefault(_PACKAGE, ModuleType(_PACKAGE))
    package.__path__ = [str(file.parent)]
    module = sys.modules[f"{_PACKAGE}.{file.stem}"] = ModuleType(f"{_PACKAGE}.{file.stem}")
    module.__file__, module.__package__ = str(file), _PACKAGE
    exec(compile(read_text(file), file, "exec", dont_inherit=True), vars(module))
    return module


def _home(tool: Tool[..., Any]) -> str:
    """The same for a tool that one file defines and another imports."""
    code = tool.function.__code__
    return f"{code.co_filename}:{code.co_firstlineno}"


def _line(error: BaseException, file: Path) -> int:
    if isinstance(error, SyntaxError) and error.filename == str(file):
        return error.lineno or 1
    frames = traceback.extract_tb(error.__traceback__)
    return next((frame.lineno or 1 for frame in reversed(frames) if frame.filename == str(file)), 1)


def _explain(error: BaseException) -> str:
    if isinstance(error, Unreadable):
        return str(error)
    remedy = " Install it where Roundel runs." if isinstance(error, ModuleNotFoundError) else ""
    return f"This file cannot be imported: {type(error).__name__}: {str(error).rstrip('.')}.{remedy}"
