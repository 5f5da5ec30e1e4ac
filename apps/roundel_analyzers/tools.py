"""The analyzers as tools, and the other steps of the built-in teams that use them."""

from importlib import import_module
from typing import Annotated, Any

from pydantic import Field

from roundel.tools import ToolContext, ToolError, tool
from roundel_analyzers.reports import AnalyzerReport, Finding, FrozenModel, ReceivedReport, ReleaseVerdict
from roundel_contracts.gates import Gate

Folder = Annotated[str, Field(description="The repository's folder.")]
Files = Annotated[
    dict[str, str] | None,
    Field(max_length=50, description="Text by path, such as new tests. It is put in a copy, and is not saved."),
]
KeepGoing = Annotated[bool, Field(description="If it cannot run, report why, with no metrics, instead of failing.")]
Gates = Annotated[list[Gate], Field(min_length=1)]

analyzer = tool(effect="read", paths=["path"], timeout_seconds=24 * 3600)  # The sandbox has the real timeout.


@analyzer
def analyze_architecture(ctx: ToolContext, path: Folder = ".", keep_going: KeepGoing = False) -> AnalyzerReport:
    """Find the import cycles of a Python repository, and measure its coupling and depth."""
    return _analyze("architecture", ctx, path, keep_going)


@analyzer
def analyze_performance(ctx: ToolContext, path: Folder = ".", keep_going: KeepGoing = False) -> AnalyzerReport:
    """Find complex functions, long ones and known slow patterns in a Python repository. It is static: nothing runs."""
    return _analyze("performance", ctx, path, keep_going)


@analyzer
def analyze_quality(ctx: ToolContext, path: Folder = ".", keep_going: KeepGoing = False) -> AnalyzerReport:
    """Check a Python repository with ruff and mypy, and score it out of 10."""
    return _analyze("quality", ctx, path, keep_going)


@analyzer
def analyze_documentation(ctx: ToolContext, path: Folder = ".", keep_going: KeepGoing = False) -> AnalyzerReport:
    """Find the public modules, classes and functions of a Python repository that have no docstring."""
    return _analyze("documentation", ctx, path, keep_going)


@analyzer
def analyze_security(ctx: ToolContext, path: Folder = ".", keep_going: KeepGoing = False) -> AnalyzerReport:
    """Check a Python repository with bandit."""
    return _analyze("security", ctx, path, keep_going)


@analyzer
def analyze_coverage(
    ctx: ToolContext, path: Folder = ".", files: Files = None, keep_going: KeepGoing = False
) -> AnalyzerReport:
    """Run a Python repository's tests on a copy, and find the lines and branches that they miss."""
    return _analyze("coverage", ctx, path, keep_going, files or {})


@analyzer
def validate_tests(
    ctx: ToolContext,
    path: Folder = ".",
    tests: Annotated[
        tuple[str, ...], Field(max_length=200, description="Files, folders or pytest ids. By default `files`, or all.")
    ] = (),
    files: Files = None,
    keep_going: KeepGoing = False,
) -> AnalyzerReport:
    """Run tests with pytest on a copy of a Python repository, and tell which fail and why."""
    return _analyze("validation", ctx, path, keep_going, tests, files or {})


@analyzer
def try_new_tests(ctx: ToolContext, file: str, content: str, path: Folder = ".") -> AnalyzerReport:
    """Try a new file of tests on a copy of a repository. It fails, saying why, unless they pass and raise coverage."""
    return _analyze("new_tests", ctx, path, False, file, content)


@tool(effect="read")
def find_repository(
    ctx: ToolContext, input: str | dict[str, str] | None = None, for_new_tests: bool = False
) -> dict[str, str]:
    """Give the `path` and `name` of the folder that a team's input means: a path, {"path": …}, or nothing for "."."""
    from roundel_analyzers.repository import folder_at

    if isinstance(input, dict) and input.keys() - {"path"}:
        raise ToolError('Give the repository\'s folder as the input, or as {"path": FOLDER}.')
    path = (input.get("path") if isinstance(input, dict) else input) or "."
    if for_new_tests:  # So that a refusal comes before any model is paid.
        ctx.path(f"{path}/tests/test_new.py", write=True)
    return {"path": path, "name": folder_at(ctx, path).name}


@tool(effect="read")
def judge_release(reports: dict[str, ReceivedReport | None], gates: Gates) -> ReleaseVerdict:
    """Give a verdict on analyzers' reports. It is a pass only if all ran, and each gate's `member` keeps its bounds."""
    from roundel_analyzers.release import judge

    return judge(reports, gates)


@tool(effect="read")
def report_release(
    name: str,
    verdict: ReleaseVerdict,
    reports: dict[str, ReceivedReport | None],
    gates: Gates,
    summary: str | None = "",
) -> str:
    """Set out a release's verdict and its analyzers' findings as Markdown."""
    from roundel_analyzers.release import markdown

    return markdown(name, verdict, reports, gates, summary)


def _analyze(module: str, ctx: ToolContext, path: str, keep_going: bool, *arguments: Any) -> AnalyzerReport:
    from roundel_analyzers.repository import Repository

    try:
        report: AnalyzerReport = import_module(f"{__package__}.{module}").analyze(Repository.at(ctx, path), *arguments)
    except ToolError as error:
        if not keep_going or ctx.cancelled:
            raise
        why = Finding(file=".", line=None, severity="high", rule="cannot-run", message=str(error))
        return AnalyzerReport.of(module, str(error), FrozenModel(), [why])
    return report
