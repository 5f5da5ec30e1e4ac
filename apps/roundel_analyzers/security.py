"""Runs bandit on everything but a repository's tests."""

from collections import Counter

from roundel_analyzers.outlines import outlines_of
from roundel_analyzers.reports import AnalyzerReport, Finding, SecurityMetrics, counted
from roundel_analyzers.repository import Repository
from roundel_analyzers.sandbox import PYTHON, require, run_static

# bandit's default excludes also match in the middle of a file's name, so they are replaced.
_BANDIT = ("-m", "bandit", "--quiet", "--format=json", "--exit-zero", "--exclude=/nothing/")


def analyze(repository: Repository) -> AnalyzerReport:
    require("bandit")
    outlines, unreadable = outlines_of(repository, [*repository.all_but_tests, *repository.scripts])
    command = [*PYTHON, *_BANDIT, *(f"./{file}" for file in outlines)]
    found = run_static(repository, "bandit", command) if outlines else {"errors": [], "results": []}
    unreadable += [
        Finding(file=each["filename"], line=None, severity="high", rule="unreadable", message=each["reason"])
        for each in found["errors"]
    ]
    findings = [
        Finding(
            file=each["filename"],
            line=each["line_number"],
            severity=each["issue_severity"].lower(),
            rule=each["test_id"],
            message=each["issue_text"],
        )
        for each in found["results"]
    ]
    count = Counter(each.severity for each in findings)
    metrics = SecurityMetrics(high=None if unreadable else count["high"], medium=count["medium"], low=count["low"])
    summary = (
        f"bandit found {count['high']} high, {count['medium']} medium and {count['low']} low "
        f"in {counted(len(outlines), 'file')}."
    )
    return AnalyzerReport.of("security", summary, metrics, [*unreadable, *findings])
