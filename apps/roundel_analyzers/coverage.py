"""Finds the lines and branches of a repository's source that its tests miss."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from roundel_analyzers.outlines import outlines_of
from roundel_analyzers.pytest_run import PytestRun, run_tests
from roundel_analyzers.reports import AnalyzerReport, CoverageMetrics, Finding, counted, percent
from roundel_analyzers.repository import Repository

_OMITTED = "coverage leaves this file out, as its settings may tell it to."


def analyze(repository: Repository, added: Mapping[str, str]) -> AnalyzerReport:
    outlines, unreadable = outlines_of(repository, repository.sources)
    run = run_tests(repository, (), added, measure=True)
    metrics = metrics_of(repository, run)
    if unreadable:
        metrics = metrics.model_copy(update={"coverage_percent": None})
    missed = [each for file in repository.sources if file in run.measured for each in _missed(run.measured[file])]
    share = metrics.coverage_percent
    summary = run.summary + ("" if share is None else f" They cover {share:g}% of statements and branches.")
    omitted = [
        Finding(file=file, line=None, severity="medium", rule="not-measured", message=_OMITTED)
        for file, outline in outlines.items()
        if share is not None and outline.statements and file not in run.measured
    ]
    summary += f" That leaves out {counted(len(omitted), 'file')}." if omitted else ""
    return AnalyzerReport.of("coverage", summary, metrics, [*unreadable, *run.findings, *omitted, *missed])


def metrics_of(repository: Repository, run: PytestRun) -> CoverageMetrics:
    total = Counter[str]()
    for summary in (run.measured[file]["summary"] for file in repository.sources if file in run.measured):
        total.update(
            {key: summary[key] for key in ("num_statements", "missing_lines", "num_branches", "missing_branches")}
        )
    whole, missing = total["num_statements"] + total["num_branches"], total["missing_lines"] + total["missing_branches"]
    return CoverageMetrics(
        **dict(run.tests()),
        coverage_percent=None if run.unfinished else percent(whole - missing, whole),
        statements=total["num_statements"],
        missing_lines=total["missing_lines"],
        branches=total["num_branches"],
        missing_branches=total["missing_branches"],
    )


def _missed(measured: Mapping[str, Any]) -> Iterator[Finding]:
    file, lines = measured["file"], set(measured["missing_lines"])
    for _, run in groupby(enumerate(sorted(lines)), lambda each: each[1] - each[0]):
        first, *rest = (line for _, line in run)
        message = f"No test runs lines {first} to {rest[-1]}." if rest else "No test runs this line."
        yield Finding(file=file, line=first, severity="low", rule="uncovered-line", message=message)
    for line, to in measured["missing_branches"]:
        if line not in lines:
            message = f"No test takes the branch from here {f'to line {to}' if to > 0 else 'that leaves the function'}."
            yield Finding(file=file, line=line, severity="low", rule="uncovered-branch", message=message)
