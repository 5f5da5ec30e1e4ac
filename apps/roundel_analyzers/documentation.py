"""How much of what is public has a docstring."""

from roundel_analyzers.outlines import outlines_of
from roundel_analyzers.reports import Documentation, Finding, Report, percent
from roundel_analyzers.repository import Repository


def analyze(repository: Repository) -> Report:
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
    metrics = Documentation(documented_percent=share, public=public, undocumented=len(missing))
    summary = f"{public - len(missing)} of {public} public modules, classes and functions have a docstring."
    return Report.of("documentation", summary, metrics, [*unreadable, *missing])
