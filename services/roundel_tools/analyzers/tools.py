"""The analyzers, as tools."""

from importlib import import_module
from typing import Annotated, Any

from pydantic import Field

from roundel.tools import ToolContext, tool
from roundel_tools.analyzers.reports import Report

Folder = Annotated[str, Field(description="The repository's folder.")]
Files = Annotated[
    dict[str, str] | None,
    Field(max_length=50, description="Text by path, such as new tests. It is put in a copy, and is not saved."),
]

analyzer = tool(effect="read", paths=["path"], timeout_seconds=24 * 3600)  # The sandbox's limit is the one that binds.


@analyzer
def analyze_architecture(ctx: ToolContext, path: Folder = ".") -> Report:
    """Find the import cycles of a Python repository, and measure its coupling and depth."""
    return _analyze("architecture", ctx, path)


@analyzer
def analyze_performance(ctx: ToolContext, path: Folder = ".") -> Report:
    """Find complex functions, long ones and known slow patterns in a Python repository. It is static: nothing runs."""
    return _analyze("performance", ctx, path)


@analyzer
def analyze_quality(ctx: ToolContext, path: Folder = ".") -> Report:
    """Check a Python repository with ruff and mypy, and score it out of 10."""
    return _analyze("quality", ctx, path)


@analyzer
def analyze_documentation(ctx: ToolContext, path: Folder = ".") -> Report:
    """Find the public modules, classes and functions of a Python repository that have no docstring."""
    return _analyze("documentation", ctx, path)


@analyzer
def analyze_security(ctx: ToolContext, path: Folder = ".") -> Report:
    """Check a Python repository with bandit."""
    return _analyze("security", ctx, path)


@analyzer
def analyze_coverage(ctx: ToolContext, path: Folder = ".", files: Files = None) -> Report:
    """Run a Python repository's tests on a copy, and find the lines and branches that they miss."""
    return _analyze("coverage", ctx, path, files or {})


@analyzer
def validate_tests(
    ctx: ToolContext,
    path: Folder = ".",
    tests: Annotated[
        tuple[str, ...], Field(max_length=200, description="Files, folders or pytest ids. By default `files`, or all.")
    ] = (),
    files: Files = None,
) -> Report:
    """Run tests with pytest on a copy of a Python repository, and tell which fail and why."""
    return _analyze("validation", ctx, path, tests, files or {})


def _analyze(module: str, ctx: ToolContext, path: str, *arguments: Any) -> Report:
    from roundel_tools.analyzers.repository import Repository

    report: Report = import_module(f"{__package__}.{module}").analyze(Repository.at(ctx, path), *arguments)
    return report
