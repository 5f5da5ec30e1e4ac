"""Scores a repository by what ruff and mypy find under its own settings."""

import json

from roundel_analyzers import ruff
from roundel_analyzers.environments import python_environment
from roundel_analyzers.outlines import outlines_of
from roundel_analyzers.reports import AnalyzerReport, Finding, QualityMetrics, counted
from roundel_analyzers.repository import Repository
from roundel_analyzers.sandbox import PYTHON, failure, require, run_repository_code
from roundel_sandbox import SandboxResult

MYPY_WEIGHT = 5

# The repository's libraries come last on the path, for the plugins that its settings name.
_MYPY = "import json, sys; sys.path += json.loads(sys.argv.pop(1)); from mypy.__main__ import console_entry as m; m()"
_NAME_CLASHES = (b"Duplicate module named", b"Source file found twice", b"is not a valid Python package name")


def analyze(repository: Repository) -> AnalyzerReport:
    require("ruff", "mypy")
    sources = {*repository.sources, *repository.unreadable_paths}
    outlines, unparsed = outlines_of(repository, repository.python)
    linted = ruff.check(repository, ".")
    unreadable = [each for each in unparsed if each.file in sources]
    typed = [] if unreadable else _mypy(repository)
    statements = sum(outline.statements for outline in outlines.values())
    score = None
    if statements and not unreadable and not any(each.severity == "high" for each in linted):
        score = max(0, 1000 * (statements - len(linted) - MYPY_WEIGHT * len(typed)) // statements) / 100
    metrics = QualityMetrics(score=score, ruff_findings=len(linted), mypy_errors=len(typed), statements=statements)
    mypy = "mypy was not run" if unreadable else f"mypy {counted(len(typed), 'error')}"
    summary = f"In {counted(statements, 'statement')}, ruff has {counted(len(linted), 'finding')} and {mypy}."
    return AnalyzerReport.of("quality", summary, metrics, [*unreadable, *linted, *typed])


def _mypy(repository: Repository) -> list[Finding]:
    outcome = _run_mypy(repository, None)
    if outcome.exit_code == 2 and any(each in outcome.stdout + outcome.stderr for each in _NAME_CLASHES):
        outcome = _run_mypy(repository, "MYPYPATH", "--explicit-package-bases")
    if outcome.exit_code not in (0, 1):
        raise failure(repository, "mypy", outcome)
    try:
        said = [json.loads(line) for line in outcome.stdout.splitlines() if line.startswith(b"{")]
        errors = [
            Finding(
                file=it["file"], line=it["line"], severity="medium", rule=f"mypy:{it['code']}", message=it["message"]
            )
            for it in said
            if it["severity"] == "error"
        ]
    except (ValueError, KeyError):
        raise failure(repository, "mypy", outcome) from None
    if outcome.exit_code == 1 and not said:
        raise failure(repository, "mypy", outcome)
    return errors


def _run_mypy(repository: Repository, path_variable: str | None, *options: str) -> SandboxResult:
    """Run mypy. Its settings can name plugins, so this counts as running the repository's code."""
    environment, stubs = (
        python_environment(repository.root),
        {file for file in repository.files if file.endswith(".pyi")},
    )
    libraries = json.dumps([*environment.libraries, *repository.import_roots])
    files = [f"./{file}i" if f"{file}i" in stubs else f"./{file}" for file in repository.sources]
    usual = ("--output=json", "--cache-dir=/dev/null", "--junit-xml=", f"--python-executable={environment.python}")
    return run_repository_code(
        repository, [*PYTHON, "-c", _MYPY, libraries, *usual, *options, *files], environment, path_variable
    )
