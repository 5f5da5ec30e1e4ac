"""Runs pytest, perhaps under coverage, in the repository's own Python, which may be an older one.

Standard output gets a line of JSON for each event as it happens, so that a killed run still shows where it was.
"""

from __future__ import annotations

import json
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

_FALLBACK_MODULES = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments", "coverage")
_COV_VALUES = ("--cov", "--cov-report", "--cov-config", "--cov-fail-under", "--cov-context", "--cov-precision")
_COV_FLAGS = ("--cov-branch", "--cov-append", "--cov-reset", "--no-cov", "--no-cov-on-fail")


class FallbackFinder:
    """The last import finder: it gives Roundel's pytest and coverage, and no more, to an environment without them."""

    def __init__(self, folders: list[str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name in ("pytest", "coverage") and sys.version_info[:2] < (3, 11):
            sys.exit(f"Its Python is too old for Roundel's {name}. Install pytest and coverage in its environment.")
        return PathFinder.find_spec(name, self._folders) if name in _FALLBACK_MODULES else None


class EventPrinter:
    interrupted = False

    def __init__(self) -> None:
        self._stream, self._copy = os.fdopen(os.dup(1), "w"), Path.cwd()
        os.dup2(2, 1)

    def emit(self, event: str, **facts: Any) -> None:
        print(json.dumps({"event": event, **facts}), file=self._stream, flush=True)

    def pytest_addoption(self, parser: Any) -> None:
        """Accept and ignore the options of pytest-cov, which is turned off because it would take the tracer."""
        for option in _COV_VALUES:
            parser.addoption(option, action="append", nargs="?", dest="ignored_values")
        for option in _COV_FLAGS:
            parser.addoption(option, action="store_true", dest="ignored_flags")

    def pytest_collectstart(self, collector: Any) -> None:
        self.emit("began", id=collector.nodeid, file=self._place(collector.path), line=None)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._outcome("errors" if report.failed else "skipped", report)

    def pytest_runtest_protocol(self, item: Any) -> None:
        self.emit("began", id=item.nodeid, file=self._place(item.path), line=(item.location[1] or 0) + 1)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self._outcome("failed" if report.when == "call" else "errors", report)
        elif report.skipped or (report.when == "call" and type(report).__name__ != "SubtestReport"):
            self._outcome(report.outcome, report)

    def pytest_keyboard_interrupt(self) -> None:
        self.interrupted = True  # Also by `pytest.exit`, which may name any status.

    def _outcome(self, outcome: str, report: Any) -> None:
        crash = getattr(report.longrepr, "reprcrash", None)
        said = [line[1:].strip() for line in str(report.longrepr).splitlines() if line.startswith("E ")]
        why = (crash.message if crash else said[-1] if said else str(report.longrepr))[:1000] if report.failed else ""
        self.emit("ended", outcome=outcome, why=why)

    def _place(self, path: Path) -> str:
        return os.path.relpath(path, self._copy)


def main(spec: dict[str, Any]) -> None:
    sys.meta_path.append(FallbackFinder(spec["lent_from"]))
    recorder, copy, measure = EventPrinter(), Path.cwd(), None
    if spec["measure"]:
        import coverage

        folders = [str(copy / folder) for folder in spec["measure"]]
        measure = coverage.Coverage(data_file=str(copy.parent / "measured"), branch=True, source=folders)
        measure.start()
    import pytest

    class OneProcess:
        @pytest.hookimpl(hookwrapper=True)
        def pytest_cmdline_main(self, config: Any) -> Any:
            config.option.numprocesses = 0  # What pytest-xdist's workers run would not be measured.
            yield

    code = int(pytest.main(spec["arguments"], plugins=[recorder, OneProcess()]))
    if measure and code in (0, 1):
        measure.stop()
        measure.save()
        measure.combine()
        os.chdir(copy)
        measure.json_report(outfile=str(copy.parent / "measured.json"), ignore_errors=True)
        keys = ("summary", "missing_lines", "missing_branches")
        for file, found in json.loads((copy.parent / "measured.json").read_text())["files"].items():
            recorder.emit("measured", file=os.path.relpath(file), **{key: found[key] for key in keys})
    recorder.emit("finished", code=2 if recorder.interrupted else code)
    sys.stdout.flush()
    os._exit(0)  # A thread that a test left behind would block a normal exit.


if __name__ == "__main__":
    main(json.loads(sys.argv.pop()))
