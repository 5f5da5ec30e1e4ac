"""Checks that a new test file passes, breaks no other test and raises coverage."""

import os

from roundel.tools import ToolError
from roundel_analyzers.coverage import metrics_of
from roundel_analyzers.pytest_run import path_in_repository, run_tests
from roundel_analyzers.reports import AnalyzerReport, CoverageGain, counted
from roundel_analyzers.repository import Repository, is_test_file


def analyze(repository: Repository, file: str, content: str) -> AnalyzerReport:
    file = path_in_repository(file)
    if not is_test_file(file) or os.path.lexists(repository.root / file):
        raise ToolError(f"{file[:200]!r} is there already, or is not named test_*.py. Name a new file of tests.")
    run = run_tests(repository, (), {file: content}, measure=True)
    own, after = run.tests(only=file), metrics_of(repository, run)
    if own.passed_percent != 100:
        why = [f"line {it.line}: {it.message}" if it.line else it.message for it in run.findings if it.file == file]
        said = " ".join(why[:5]) or run.unfinished or "pytest ran none of them."
        raise ToolError(f"The tests are not kept, since they do not pass. {said}")
    earlier = run_tests(repository, (), {}, measure=True)
    if any(each.rule == "tests-unfinished" for each in earlier.findings):
        raise ToolError(f"The tests are not kept, since there is nothing to compare with. {earlier.unfinished}")
    before = metrics_of(repository, earlier)
    if after.failed + after.errors > before.failed + before.errors:
        raise ToolError("The tests are not kept, since they make others fail.")
    start, end = before.coverage_percent or 0, after.coverage_percent or 0
    missed = [each.missing_lines + each.missing_branches for each in (before, after)]
    if not (end > 0 if earlier.unfinished else missed[1] < missed[0]):
        raise ToolError(f"The tests are not kept, since they pass but do not raise coverage from {start:g}%.")
    summary = f"With {counted(own.passed, 'passing test')} in {file}, coverage rises from {start:g}% to {end:g}%."
    return AnalyzerReport.of(
        "new tests", summary, CoverageGain(passed=own.passed, coverage_before=start, coverage_percent=end), []
    )
