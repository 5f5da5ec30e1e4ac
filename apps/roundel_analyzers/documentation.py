"""Measures how many public modules, classes and functions have a docstring."""

from roundel_analyzers.outlines import outlines_of
from roundel_analyzers.reports import AnalyzerReport, DocumentationMetrics, Finding, percent
from roundel_analyzers.repository import Repository


def analyze(repository: Repository) -> AnalyzerReport:
    outlines, unreadable = outlines_of(repository, repository.sources)
    public = sum(len(outline.public) for outline in outlines.values())
    missing = [
        Finding(
            file=file, line=line, severity="low", rule="undocumented", message=f"The {kind} {name} has no docstring."
        )
        for file, outline in outlines.items()
        for line, kind, name, documented in outline.public
        if not documented
    ]
    share = None if unreadable else percent(public - len(missing), public)
    metrics = DocumentationMetrics(documented_percent=share, public=public, undocumented=len(missing))
    summary = f"{public - len(missing)} of {public} public modules, classes and functions have a docstring."
    return AnalyzerReport.of("documentation", summary, metrics, [*unreadable, *missing])
