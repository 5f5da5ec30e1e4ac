"""Finds the functions marked `@workflow` in `workflows/`. Bundles are never read this way, since it runs their code."""

import ast
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from hashlib import sha256
from pathlib import Path
from typing import Any

from roundel.integrations.agent import DurableAgent
from roundel.workflows import Workflow
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import PYTHON
from roundel_contracts.pools import DEFAULT_POOL, Pool
from roundel_project.definitions import ProjectDefinitions, WorkflowListing
from roundel_project.findings import FileFinding, UnreadableSource
from roundel_project.pools import is_discoverable
from roundel_project.sources import Source, files_in, read_text
from roundel_project.tools import IMPORT_SECONDS, Importer, MissingDependency, import_file, make_importable
from roundel_project.workflow_names import names_in_code
from roundel_project.yaml_parser import YamlDocument

_PACKAGE = "roundel_project_workflows"


def workflow_files(project: Path) -> list[Path]:
    return files_in(project, "workflows", (".py",))


def load_workflows(
    project: Path,
    seconds: float = IMPORT_SECONDS,
    served: Collection[str] | None = None,
    importer: Importer = import_file,
) -> tuple[dict[str, Workflow[Any, Any]], list[FileFinding]]:
    """Import the workflows of the `served` pools, or of all. Files without one of theirs are not imported."""
    project = project.resolve()
    if not (files := workflow_files(project)):
        return {}, []
    make_importable(project, [*files_in(project, "tools", (".py",)), *files], reloaded=files)
    found: dict[str, Workflow[Any, Any]] = {}
    findings, clashes = list[FileFinding](), set[str]()
    for file in filter(is_discoverable, files):
        pools, name = (
            {pool for _, _, pool, _ in _marked_in(file)} or {DEFAULT_POOL},
            file.relative_to(project).as_posix(),
        )
        if served is not None and pools.isdisjoint(served):
            continue
        module = importer(file, name, seconds, None if DEFAULT_POOL in pools else Pool(), _PACKAGE)
        if isinstance(module, FileFinding):
            findings.append(module)
            continue
        for each in (it for it in vars(module).values() if isinstance(it, Workflow)):
            if _place(first := found.setdefault(each.name, each)) != _place(each):
                message = f"Another workflow is called {each.name!r}. Rename one; until then, neither runs."
                findings.append(FileFinding(name, _place(each)[1], "", message))
                clashes.add(first.name)
    ours = {name: each for name, each in found.items() if served is None or each.pool in served}
    return {name: each for name, each in ours.items() if name not in clashes}, findings


def add_workflows(
    found: ProjectDefinitions, project: Path, seconds: float = IMPORT_SECONDS
) -> dict[str, Workflow[Any, Any]]:
    """Add the Python workflows to a project's definitions. One that only its pool can import has no schemas."""
    project = project.resolve()
    workflows, findings = load_workflows(project, seconds)
    add_listed(found, project, list_workflows(project, workflows, findings))
    return workflows


def list_workflows(
    project: Path, workflows: Mapping[str, Workflow[Any, Any]], findings: Iterable[FileFinding]
) -> WorkflowListing:
    documents = {}
    for each in workflows.values():
        file, line = Path(_place(each)[0]), _place(each)[1]
        name = file.relative_to(project).as_posix() if file.is_relative_to(project) else file.name
        documents[each.name] = name, line, each.document(name, names_in_code(file, line))
    return WorkflowListing(documents, tuple(findings))


def add_listed(found: ProjectDefinitions, project: Path, listing: WorkflowListing) -> None:
    found.sources += (
        Source(file, YamlDocument(deepcopy(it), {(): line})) for file, line, it in listing.documents.values()
    )
    for finding in listing.findings:
        if not isinstance(finding, MissingDependency):
            found.errors.append(finding)
            continue
        message = f"{finding.message} Only its pool needs that, so its workflows' inputs are checked only there."
        found.warnings.append(FileFinding(finding.file, finding.line, "", message))
        for name, line, pool, limit in _marked_in(project / finding.file):
            document: dict[str, Any] = {
                "kind": "workflow",
                "name": name,
                "strategy": PYTHON,
                "code": {"file": finding.file, "pool": pool, "names": names_in_code(project / finding.file, line)},
            }
            try:
                document |= {"concurrency_limit": ast.literal_eval(limit)} if limit else {}
            except (ValueError, TypeError):
                message = "Only its pool can import this file, so write concurrency_limit as a plain dict of values."
                found.errors.append(FileFinding(finding.file, line, "", message))
                continue
            found.sources.append(Source(finding.file, YamlDocument(document, {(): line})))


def tools_of_agents(workflows: Iterable[Workflow[Any, Any]]) -> tuple[dict[str, ToolSpec], set[str]]:
    """The tools of the `durable` agents in these workflows' files, and globs for those that only a run will show."""
    held = (each for workflow in workflows for each in workflow.function.__globals__.values())
    specs, globs = dict[str, ToolSpec](), set[str]()
    for agent in (each for each in held if isinstance(each, DurableAgent)):
        tools = list(agent.known_tools())
        specs |= {each.name: each for each in tools if each}
        globs |= (agent.effects.listed.keys() - specs.keys()) if None in tools else set()
    return specs, globs


def code_version(project: Path) -> str:
    """A hash of the project's tool and workflow files, and of the project's modules that they have imported."""
    root, version = f"{project.resolve()}/", sha256()
    imported = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    own = {
        Path(file)
        for file in imported
        if isinstance(file, str) and file.startswith(root) and "site-packages" not in file
    }
    for file in sorted(own.union(files_in(project.resolve(), "tools", (".py",)), workflow_files(project.resolve()))):
        with suppress(OSError):
            version.update(file.read_bytes())
    return version.hexdigest()[:16]


def _place(workflow: Workflow[Any, Any]) -> tuple[str, int]:
    return workflow.function.__code__.co_filename, workflow.function.__code__.co_firstlineno


def _marked_in(file: Path) -> Iterator[tuple[str, int, str, ast.expr | None]]:
    """Each workflow's name, line, pool and limit, as far as a file's text shows. Its importer reports what is wrong."""
    with suppress(UnreadableSource, SyntaxError, ValueError, RecursionError):
        for node in (it for it in ast.parse(read_text(file)).body if isinstance(it, ast.AsyncFunctionDef)):
            for mark in node.decorator_list:
                if ast.unparse(getattr(mark, "func", mark)).rpartition(".")[2] == "workflow":
                    said = {it.arg: it.value for it in getattr(mark, "keywords", ())}
                    name, pool = (getattr(said.get(key), "value", None) for key in ("name", "pool"))
                    yield str(name or node.name), node.lineno, str(pool or DEFAULT_POOL), said.get("concurrency_limit")
