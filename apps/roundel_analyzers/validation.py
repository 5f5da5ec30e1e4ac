"""Checks whether the given tests pass."""

from collections.abc import Mapping, Sequence

from roundel_analyzers.pytest_run import run_tests
from roundel_analyzers.reports import AnalyzerReport
from roundel_analyzers.repository import Repository, is_test_file


def analyze(repository: Repository, tests: Sequence[str], added: Mapping[str, str]) -> AnalyzerReport:
    run = run_tests(repository, tests or [file for file in added if is_test_file(file)], added, measure=False)
    return AnalyzerReport.of("tests", run.summary, run.tests(), run.findings)
