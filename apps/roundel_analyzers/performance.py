"""Finds complex functions, long functions and slow patterns, statically and mostly with ruff."""

import re

from roundel_analyzers import ruff
from roundel_analyzers.outlines import outlines_of
from roundel_analyzers.reports import AnalyzerReport, Finding, PerformanceMetrics, counted
from roundel_analyzers.repository import Repository
from roundel_analyzers.sandbox import require

MAX_COMPLEXITY = 10
MAX_LINES = 60

_RULES = "C901,PERF,ASYNC21,ASYNC22,ASYNC23,ASYNC25,RUF015,RUF017"
_EVERY_FUNCTION = ("--isolated", "--ignore-noqa", "--target-version=py314", "--config=lint.mccabe.max-complexity=0")
_COMPLEXITY = re.compile(r"`(.*)` is too complex \((\d+) > 0\)")


def analyze(repository: Repository) -> AnalyzerReport:
    require("ruff")
    outlines, unreadable = outlines_of(repository, repository.sources)
    found = ruff.check(repository, *_EVERY_FUNCTION, f"--select={_RULES}", "--", *outlines) if outlines else []
    unreadable += [each for each in found if each.severity == "high"]
    measured = [(each, match[1], int(match[2])) for each in found if (match := _COMPLEXITY.match(each.message))]
    too_complex = [
        _at(each.file, each.line, "complexity", f"{name} has a complexity of {value}, over {MAX_COMPLEXITY}.")
        for each, name, value in measured
        if value > MAX_COMPLEXITY
    ]
    too_long = [
        _at(file, line, "long-function", f"{name} has {length} lines, over {MAX_LINES}.")
        for file, outline in outlines.items()
        for line, name, length in outline.functions
        if length > MAX_LINES
    ]
    slow = [each for each in found if each.rule != "C901" and each.severity != "high"]
    values = [value for _, _, value in measured] or [0]
    metrics = PerformanceMetrics(
        max_complexity=None if unreadable else max(values),
        mean_complexity=round(sum(values) / len(values), 2),
        functions=len(measured),
        complex_functions=len(too_complex),
        long_functions=len(too_long),
        slow_patterns=len(slow),
    )
    summary = (
        f"The highest complexity among {counted(len(measured), 'function')} is {max(values)}, with "
        f"{counted(len(too_long), 'long function')} and {counted(len(slow), 'slow pattern')}. "
        "This is static: nothing was run or timed."
    )
    return AnalyzerReport.of("performance", summary, metrics, [*unreadable, *too_complex, *too_long, *slow])


def _at(file: str, line: int | None, rule: str, message: str) -> Finding:
    return Finding(
        file=file, line=line, severity="medium" if rule == "complexity" else "low", rule=rule, message=message
    )
