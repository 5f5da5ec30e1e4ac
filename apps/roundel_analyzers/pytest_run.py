"""Runs pytest in the sandbox, for the coverage analyzer and the test validator."""

import json
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any

from roundel.tools import ToolError
from roundel_analyzers.environments import python_environment
from roundel_analyzers.reports import Finding, PytestMetrics, percent
from roundel_analyzers.repository import Repository
from roundel_analyzers.sandbox import failure, require, run_repository_code, script, stop_reason
from roundel_sandbox import SandboxResult

_PYTEST = ("-q", "--tb=short", "--continue-on-collection-errors", "-pno:pytest_cov")
_NO_TESTS = 5
_INTERNAL_ERROR = b'{"event": "finished", "code": 3}'
_DEPENDENCIES = " Install the repository and what its tests need in a .venv inside it."


@dataclass
class PytestRun:
    outcomes: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The number of tests for each file and outcome."""
    findings: list[Finding] = field(default_factory=list)
    measured: dict[str, Any] = field(default_factory=dict)
    """The coverage of each file, as in coverage's JSON report."""
    unfinished: str = ""
    """Why the run's figures do not count, or empty if they do."""

    def tests(self, only: str | None = None) -> PytestMetrics:
        count = Counter[str]()
        for (file, outcome), number in self.outcomes.items():
            count[outcome] += number if only in (None, file) else 0
        share = None if self.unfinished else percent(count["passed"], count.total() - count["skipped"])
        return PytestMetrics(
            passed_percent=share, **{key: count[key] for key in ("passed", "failed", "errors", "skipped")}
        )

    @property
    def summary(self) -> str:
        it = self.tests()
        return (
            self.unfinished
            or f"Tests: {it.passed} passed, {it.failed} failed, {it.errors} in error, {it.skipped} skipped."
        )


def run_tests(repository: Repository, tests: Sequence[str], added: Mapping[str, str], *, measure: bool) -> PytestRun:
    programs = ("pytest", "coverage") if measure else ("pytest",)
    require(*programs)
    environment, files = (
        python_environment(repository.root),
        {path_in_repository(name): text for name, text in added.items()},
    )

    def attempt(*options: str) -> SandboxResult:
        spec = {
            "arguments": [*_PYTEST, *options, *(f"./{path_in_repository(each)}" for each in tests)],
            "measure": sorted({str(PurePosixPath(file).parent) for file in repository.sources}) if measure else [],
            "lent_from": [str(Path(it.origin).parents[1]) for it in map(find_spec, programs) if it and it.origin],
        }
        command = [environment.python, "-c", script("run_tests"), json.dumps(spec)]
        return run_repository_code(repository, command, environment, "PYTHONPATH", files)

    outcome = attempt(*(f"-pno:{each.name}" for each in distribution("roundel").entry_points.select(group="pytest11")))
    if environment.python == sys.executable and _INTERNAL_ERROR in outcome.stdout:
        outcome = attempt("--disable-plugin-autoload")  # Roundel's pytest plugins may clash with it.
    try:
        return _read(repository, outcome)
    except (ValueError, KeyError, TypeError):
        raise ToolError("The tests wrote into the record of their results, so it cannot be read.") from None


def path_in_repository(name: str) -> str:
    """Normalize a file's path or a test's id, and refuse one that leads out of the repository."""
    file, *test = name.split("::", 1)
    path = PurePosixPath(file)
    if not file or path.is_absolute() or ".." in path.parts or "\0" in name:
        raise ToolError(f"{name[:200]!r} is not inside the repository. Give a path from its root, as tests/test_a.py.")
    return "::".join([str(path), *test])


def _read(repository: Repository, outcome: SandboxResult) -> PytestRun:
    run, code = PytestRun(), None
    current: dict[str, Any] = {"id": "", "file": ".", "line": None}

    def find(rule: str, message: str) -> None:
        run.findings.append(
            Finding(file=current["file"], line=current["line"], severity="high", rule=rule, message=message)
        )

    for event in map(json.loads, outcome.stdout.split(b"\n")[:-1]):
        match event["event"]:
            case "began":
                current = event
            case "ended":
                run.outcomes[current["file"], event["outcome"]] += 1
                if event["outcome"] in ("failed", "errors"):
                    remedy = _DEPENDENCIES if "NotFoundError: No " in event["why"] else ""
                    rule = "test-failed" if event["outcome"] == "failed" else "test-error"
                    find(rule, f"{current['id']}: {event['why']}{remedy}")
            case "measured":
                run.measured[event["file"]] = event
            case "finished":
                code = event["code"]
    if outcome.stopped:
        run.unfinished = f"The tests did not finish. {stop_reason(repository, outcome)}"
        find("tests-unfinished", f"{current['id'] or 'pytest'} was still running. {stop_reason(repository, outcome)}")
    elif code == _NO_TESTS:
        run.unfinished, current = "There are no tests.", {"file": ".", "line": None}
        find("no-tests", "pytest found no tests to run. Add some, in files named test_*.py.")
    elif code not in (0, 1) or (code == 1 and not run.findings):
        error = failure(repository, "pytest", outcome)
        where = f"\nIt was at {current['id']}." if current["line"] else ""
        raise ToolError(f"{error}{where}{_DEPENDENCIES if 'NotFoundError: No ' in str(error) else ''}")
    return run
