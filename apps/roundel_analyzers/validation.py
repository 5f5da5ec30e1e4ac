"""Whether given tests pass."""

from collections.abc import Mapping, Sequence

from roundel_analyzers.pytest_run import run_tests
from roundel_analyzers.reports import Report
from roundel_analyzers.repository import Repository, is_a_test


def analyze(repository: Repository, tests: Sequence[str], added: Mapping[str, str]) -> Report:
    trial = run_tests(repository, tests or [file for file in added if is_a_test(file)], added, measure=False)
    return Report.of("tests", trial.summary, trial.tests(), trial.findings)
