"""Finds cycles and coupling in the graph of the imports that run when a repository's modules are loaded."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import PurePosixPath
from posixpath import dirname, join, normpath
from typing import Any

from roundel_analyzers.outlines import Outline, outlines_of
from roundel_analyzers.reports import MAX_FINDINGS, AnalyzerReport, ArchitectureMetrics, Finding, counted
from roundel_analyzers.repository import Repository
from roundel_analyzers.sandbox import require

MAX_CYCLES = 100
MAX_FAN_OUT = 15


def analyze(repository: Repository) -> AnalyzerReport:
    require("networkx")
    import networkx

    outlines, unreadable = outlines_of(repository, repository.sources)
    graph = networkx.DiGraph()
    graph.add_nodes_from(repository.sources)
    for file, target, line in _imports(repository, outlines):
        if file != target and not graph.has_edge(file, target):
            graph.add_edge(file, target, line=line)
    loads = _with_package_imports(graph)
    cycles = sum(1 for _ in islice(networkx.simple_cycles(loads), MAX_CYCLES))
    component_of = networkx.condensation(loads).graph["mapping"]
    cyclic_imports = sorted(
        (file, target) for file, target in loads.edges if component_of[file] == component_of[target]
    )
    findings = [
        _cycle(loads, [file, *networkx.shortest_path(loads, target, file)])
        for file, target in cyclic_imports[:MAX_FINDINGS]
    ]
    findings += [
        Finding(file=file, line=1, severity="low", rule="coupling", message=f"It imports {count} modules of its own.")
        for file, count in graph.out_degree
        if count > MAX_FAN_OUT
    ]
    metrics = ArchitectureMetrics(
        cycles=None if unreadable else cycles,
        modules=len(graph),
        imports=graph.number_of_edges(),
        max_fan_in=max(count for _, count in graph.in_degree),
        max_fan_out=max(count for _, count in graph.out_degree),
        depth=networkx.dag_longest_path_length(networkx.condensation(graph)),
    )
    found = f"{'At least ' if cycles == MAX_CYCLES else ''}{counted(cycles, 'import cycle')}"
    summary = f"{found} among {counted(len(graph), 'module')}. The longest chain of imports is {metrics.depth}."
    return AnalyzerReport.of(
        "architecture", summary, metrics, [*unreadable, *findings], max(0, len(cyclic_imports) - MAX_FINDINGS)
    )


def _imports(repository: Repository, outlines: Mapping[str, Outline]) -> Iterator[tuple[str, str, int]]:
    files = set(repository.sources)
    for file, outline in outlines.items():
        roots = [repository.root_of(file), *repository.import_roots]
        for line, dots, module, name in outline.imports:
            starts = [join(dirname(file), *[".."] * (dots - 1))] if dots else roots
            if not dots and "__init__.py" in files:  # The folder is itself a package, which its modules name.
                top, _, module = module.partition(".")
                starts = ["."] if top == repository.root.name else []
            stems = (normpath(join(start, *module.split("."), last)) for start in starts for last in (name, ""))
            candidates = (each for stem in stems for each in (normpath(f"{stem}/__init__.py"), f"{stem}.py"))
            if target := next((each for each in candidates if each in files), None):
                yield file, target, line


def _with_package_imports(graph: Any) -> Any:
    """Add implicit imports: importing `a.b` first runs `a/__init__.py`, unless the importer is in `a`."""
    loads = graph.copy()
    for file, target, line in graph.edges(data="line"):
        for folder in PurePosixPath(target).parents[:-1]:
            package = f"{folder}/__init__.py"
            if package in graph and not file.startswith(f"{folder}/") and not loads.has_edge(file, package):
                loads.add_edge(file, package, line=line)
    return loads


def _cycle(graph: Any, files: list[str]) -> Finding:
    message = f"This import is part of a cycle: {' → '.join(files)}"
    line = graph.edges[files[0], files[1]]["line"]
    return Finding(file=files[0], line=line, severity="high", rule="import-cycle", message=message)
