"""Reads `roundel.yaml`, and finds the mistakes in it that its schema cannot."""

import os
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from importlib.metadata import entry_points
from pathlib import Path

from pydantic import ValidationError

from roundel_contracts.base import Json
from roundel_contracts.configuration import Configuration
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.entry_points import EntryPointGroup
from roundel_contracts.hooks import HOOK_FACTS, Hook
from roundel_contracts.models import ModelConfig
from roundel_contracts.problems import Flaw
from roundel_core.error_messages import explain, unknown
from roundel_core.expressions import conditions
from roundel_core.expressions.conditions import type_flaws
from roundel_core.expressions.references import BadReference, ParsedReference, references_in
from roundel_core.validation.teams import policy_flaws
from roundel_project.default_models import default_models
from roundel_project.findings import BadProject, FileFinding, UnreadableSource
from roundel_project.mcp_servers import may_match_server, with_mcp_file
from roundel_project.pools import pool_flaws
from roundel_project.sources import Source, entries, read_text
from roundel_project.yaml_parser import YamlDocument, read_yaml

_NEEDS = {
    "anthropic": ("model",),
    "azure-openai": ("base_url", "model"),
    "bedrock": ("model", "region"),
    "openai": ("model",),
    "openai-compatible": ("base_url", "model"),
    "rules": ("rules",),
    "scripted": ("script",),
    "vertex": ("model", "project", "region"),
}


def load_configuration(project: Path) -> Configuration:
    """Read `roundel.yaml`. Raises `BadProject` on any error, since partial permissions must never be used."""
    configuration, _, findings = read_configuration(project)
    if findings:
        raise BadProject(findings)
    return configuration


def read_configuration(project: Path) -> tuple[Configuration, Source, list[FileFinding]]:
    """Read `roundel.yaml`. If it is invalid, only the models' names are kept, for checking other files."""
    files = entries(project, "roundel.yaml", "roundel.yml")
    source = Source(files[0].name if files else "roundel.yaml", YamlDocument())
    if len(files) > 1:
        return (
            Configuration(),
            source,
            [FileFinding(files[1].name, 1, "", f"There is also {files[0].name}. Keep one.")],
        )
    try:
        source = Source(source.file, read_yaml(read_text(files[0]))) if files else source
    except UnreadableSource as error:
        return Configuration(), source, [FileFinding(source.file, error.line, "", str(error))]
    value = _without_empty_keys({} if source.document.value is None else source.document.value)
    try:
        configuration = Configuration.model_validate(value)
    except ValidationError as error:
        models = value.get("models") if isinstance(value, dict) else None
        names = dict.fromkeys(models if isinstance(models, dict) else (), ModelConfig(provider="rules"))
        return (
            Configuration.model_construct(models=names),
            source,
            source.locate(explain(error.errors(), Configuration)),
        )
    if not configuration.models:
        configuration = configuration.model_copy(update={"models": default_models(os.environ)})
    configuration, findings = with_mcp_file(configuration, source, project)
    return configuration, source, findings + source.locate(_flaws(configuration, project))


def project_name(project: Path) -> str | None:
    """The `name` in `roundel.yaml`, even if other keys there have mistakes or need variables that are not set here."""
    value = read_configuration(project)[1].document.value
    name = value.get("name") if isinstance(value, dict) else None
    return name if isinstance(name, str) else None


def _without_empty_keys(value: Json, levels: int = 2) -> Json:
    """Drop null sections, such as one whose lines are all commented out."""
    if not isinstance(value, dict) or not levels:
        return value
    return {key: _without_empty_keys(item, levels - 1) for key, item in value.items() if item is not None}


def _flaws(configuration: Configuration, project: Path) -> Iterator[Flaw]:
    providers = entry_points(group=EntryPointGroup.PROVIDERS).names
    for name, model in configuration.models.items():
        if model.provider not in providers:
            yield Flaw.at(("models", name, "provider"), unknown("provider", model.provider, providers))
        for key in _NEEDS.get(model.provider, ()):
            if not getattr(model, key):
                yield Flaw.at(("models", name, key), f"The provider {model.provider} needs this key. Add it.")
        for index, other in enumerate(model.fallback):
            if other not in configuration.models:
                yield Flaw.at(("models", name, "fallback", index), unknown("model", other, configuration.models))
        for index, reply in enumerate(model.rules):
            yield from conditions.flaws_in(reply.when, ("models", name, "rules", index, "when"))
    for index, rule in enumerate(configuration.permissions.rules):
        yield from conditions.flaws_in(rule.when, ("permissions", "rules", index, "when"))
        path = "permissions", "rules", index, "review"
        yield from policy_flaws(rule.review, path, configuration.notify, bool(configuration.auth.oidc))
    yield from _hook_flaws(configuration.hooks)
    yield from pool_flaws(configuration, project)
    if not (project / Path(configuration.files).expanduser()).is_dir():
        yield Flaw.at(("files",), f"There is no folder {configuration.files!r}. Make it, or name another.")


def permission_flaws(
    configuration: Configuration,
    tools: Mapping[str, ToolSpec],
    listed: Collection[str] = (),
    of_agents: Collection[str] = (),
) -> Iterator[Flaw]:
    """The unknown tools and arguments in `permissions`, which would make a rule silently match nothing.

    `listed` names the MCP servers whose tools are among `tools`. Any other may have any tool.
    `of_agents` are the tools of `durable` agents that are known only by a name or a glob.
    """
    permissions = configuration.permissions
    unlisted = configuration.mcp_servers.keys() - set(listed)
    places: list[tuple[str, str | int, str]] = [("tools", name, name) for name in permissions.tools]
    places += [("repeat_writes", index, name) for index, name in enumerate(permissions.repeat_writes)]

    def is_trusted(name: str) -> bool:
        return may_match_server(unlisted, name) or any(
            fnmatchcase(it, name) or fnmatchcase(name, it) for it in of_agents
        )

    for key, place, name in places:
        if not any(fnmatchcase(tool, name) for tool in tools) and not is_trusted(name):
            yield Flaw.at(("permissions", key, place), unknown("tool", name, tools))
    for index, rule in enumerate(permissions.rules):
        if is_trusted(rule.tool):
            continue
        here = ("permissions", "rules", index)
        matched = [spec for tool, spec in tools.items() if fnmatchcase(tool, rule.tool)]
        if not matched:
            yield Flaw.at((*here, "tool"), unknown("tool", rule.tool, tools))
            continue
        yield from type_flaws(rule.when, [spec.parameters for spec in matched], (*here, "when"))


def _hook_flaws(hooks: Mapping[str, Hook]) -> Iterator[Flaw]:
    for name, hook in hooks.items():
        when = ("hooks", name, "when")
        yield from (flaws := list(conditions.flaws_in(hook.when, when)))
        for path, parts, _ in () if flaws else conditions.tests_in(hook.when, when):
            if parts[0] not in HOOK_FACTS:
                yield Flaw.at(path, "A hook's condition looks at `body…` or `headers…`, such as body.type.")
        templates = {key: getattr(hook, key) for key in ("id", "key", "input", "metadata", "thread")}
        for path, text in references_in(templates, ("hooks", name)):
            try:
                ParsedReference.parse(text, HOOK_FACTS)
            except BadReference as error:
                yield Flaw.at(path, str(error))
        if hook.id is not None and not any(references_in(hook.id)):
            message = "With no reference in it, every delivery would count as the first one again."
            yield Flaw.at(("hooks", name, "id"), f"{message} Write, for example, ${{body.id}}.")


def unknown_exposed_tools(configuration: Configuration, tools: Mapping[str, ToolSpec]) -> Iterator[Flaw]:
    for index, name in enumerate(configuration.expose.tools):
        if name in tools and tools[name].in_run:
            yield Flaw.at(("expose", "tools", index), f"Only an agent can call {name}. Expose that agent.")
        elif name not in tools and not may_match_server(configuration.mcp_servers, name):
            yield Flaw.at(("expose", "tools", index), unknown("tool", name, tools))


def unknown_definitions(configuration: Configuration, names: Collection[str]) -> Iterator[Flaw]:
    """Warnings for definitions that `hooks` or `expose` name and the project lacks. They may be stored over HTTP."""
    for name, hook in configuration.hooks.items():
        if hook.start and hook.start not in names:
            message = f"{unknown('definition', hook.start, names)} The hook works only where one is stored."
            yield Flaw.at(("hooks", name, "start"), message)
    for index, name in enumerate(configuration.expose.definitions):
        if name not in names:
            message = f"{unknown('definition', name, names)} It is served only where one is stored."
            yield Flaw.at(("expose", "definitions", index), message)
