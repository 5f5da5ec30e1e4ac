"""Whether a new file of tests is worth keeping."""

import os

from roundel.tools import ToolError
from roundel_analyzers.coverage import metrics_of
from roundel_analyzers.pytest_run import inside, run_tests
from roundel_analyzers.reports import Gain, Report, counted
from roundel_analyzers.repository import Repository, is_a_test


def analyze(repository: Repository, file: str, content: str) -> Report:
    file = inside(file)
    if not is_a_test(file) or os.path.lexists(repository.root / file):
        raise ToolError(f"{file[:200]!r} is there already, or is not named test_*.py. Name a new file of tests.")
    trial = run_tests(repository, (), {file: content}, measure=True)
    own, after = trial.tests(only=file), metrics_of(repository, trial)
    if own.passed_percent != 100:
        why = [f"line {it.line}: {it.message}" if it.line else it.message for it in trial.findings if it.file == file]
        said = " ".join(why[:5]) or trial.unfinished or "pytest ran none of them."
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
    return Report.of("new tests", summary, Gain(passed=own.passed, coverage_before=start, coverage_percent=end), [])
