"""Checks a whole project, with no server."""

from dataclasses import dataclass
from pathlib import Path

from roundel_contracts.pools import DEFAULT_POOL
from roundel_contracts.problems import Flaw
from roundel_core.error_messages import unknown
from roundel_core.validation import check_all
from roundel_project.configuration import (
    permission_flaws,
    read_configuration,
    unknown_definitions,
    unknown_exposed_tools,
)
from roundel_project.contexts import model_choices, validation_context
from roundel_project.definitions import read_definitions
from roundel_project.findings import FileFinding
from roundel_project.mcp_servers import assumed_tool_specs
from roundel_project.plugins import built_in_bundles, project_plugins, specs_of
from roundel_project.pools import missing_files
from roundel_project.strategies import load_strategies
from roundel_project.tool_outlines import outline
from roundel_project.tools import IMPORT_SECONDS, MissingDependency, load_tools
from roundel_project.workflows import add_workflows, tools_of_agents


@dataclass(frozen=True)
class ValidationReport:
    definitions: list[str]
    tools: list[str]
    errors: list[FileFinding]
    warnings: list[FileFinding]


def validate(project: Path, import_seconds: float = IMPORT_SECONDS) -> ValidationReport:
    """Validate a project. This imports `tools/` as a worker would, but starts no MCP server and runs no plugin."""
    configuration, source, errors = read_configuration(project)
    tools, problems = load_tools(project, import_seconds, configuration.pools)
    specs = {name: tool.spec for name, tool in tools.items()}
    broken, warnings = [each for each in problems if not isinstance(each, MissingDependency)], []
    for lack in (each for each in problems if isinstance(each, MissingDependency)):
        pool = next(name for name, pool in configuration.pools.items() if pool.has_file(lack.file))
        specs |= outline(project / lack.file, pool)
        message = f"{lack.message} Only the pool {pool} needs that, so its tools were read from its text."
        warnings.append(FileFinding(lack.file, lack.line, "", message))
    plugins = project_plugins(project)
    of_plugins = specs_of([*built_in_bundles(), *plugins.values()])
    found = read_definitions(project)
    workflows = add_workflows(found, project, import_seconds).values()
    if not errors:
        of_agents, globs = tools_of_agents(workflows)
        strays = permission_flaws(configuration, of_plugins | specs | of_agents, (), globs)
        errors += source.locate(unknown_exposed_tools(configuration, of_plugins | specs))
        errors += source.locate([*strays, *missing_files(configuration.pools, project)])
    for workflow in workflows:
        if workflow.pool not in (pools := (DEFAULT_POOL, *configuration.pools)):
            errors += next(it for it in found.sources if it.document.value["name"] == workflow.name).locate(
                [Flaw.at((), unknown("pool", workflow.pool, pools))]
            )
    models = model_choices(configuration.models)
    found.adapt(specs, models)
    provided = [(path, it) for path, each in plugins.items() if not each.bundle.errors for it in each.documents]
    documents = (*found.documents, *(document for _, document in provided))
    known = assumed_tool_specs(configuration.mcp_servers, documents) | of_plugins | specs
    strategies = load_strategies(project, import_seconds)
    errors += strategies.findings
    around = validation_context(configuration, {}, known, strategies.known)
    checked = check_all(documents, around)
    checked, of_provided = checked[: len(found.sources)], checked[len(found.sources) :]
    wrong = [(path, flaw) for path, each in plugins.items() for flaw in each.bundle.errors]
    for (path, document), (_, flaws) in zip(provided, of_provided, strict=True):
        wrong += ((path, flaw.under(document["name"])) for flaw in flaws)
    errors += (FileFinding(f"{path}/plugin.json", 1, flaw.field, flaw.message) for path, flaw in wrong)
    for each, (_, flaws) in zip(found.sources, checked, strict=True):
        errors += each.locate(flaws)
    names = [definition.name for definition, _ in checked if definition]
    servable = [*names, *around.built_in, *(document["name"] for _, document in provided)]
    warnings += source.locate(unknown_definitions(configuration, servable))
    return ValidationReport(names, sorted(specs), sorted(errors + broken + found.errors), warnings + found.warnings)
