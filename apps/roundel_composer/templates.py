"""The registry of templates: the built-in ones, and those of a workspace's agents that have capabilities."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, cast, get_args

from roundel_contracts.definitions import Agent, Team
from roundel_contracts.models import ModelConfig, Tier
from roundel_contracts.problems import Flaw
from roundel_contracts.requests.composer import GetTemplate, ListTemplates
from roundel_contracts.templates import Template
from roundel_contracts.views import Page
from roundel_core.agent.routing import ALIASES
from roundel_core.error_messages import not_found
from roundel_core.validation import ValidationContext, check
from roundel_orchestrator.catalogs import ToolCatalog
from roundel_orchestrator.definitions.commands import DefinitionCommands
from roundel_project.built_in import built_in_definitions, real_models
from roundel_project.contexts import model_choices
from roundel_service.runtime import Runtime

NO_MODEL = "No model is configured, and a scripted one does not count."


class TemplateSet(NamedTuple):
    """The templates from which a workspace's teams can be composed, and the context that validates them."""

    templates: dict[str, Template]
    context: ValidationContext

    @property
    def usable(self) -> dict[str, Template]:
        """The templates that can run here. The workspace's own come first, so that they are preferred."""
        runnable = (each for each in self.templates.values() if each.problem is None)
        return {each.name: each for each in sorted(runnable, key=lambda each: each.built_in)}


class Templates:
    def __init__(self, runtime: Runtime, editor: DefinitionCommands, catalog: ToolCatalog) -> None:
        self._runtime = runtime
        self._editor = editor
        self._catalog = catalog

    async def available(self, workspace: str) -> TemplateSet:
        context = self._editor.validation_context(await self._editor.stored(workspace), await self._catalog.tools())
        return template_set_of(context, self._runtime.configuration.models)

    async def get(self, query: GetTemplate) -> Template:
        templates = (await self.available(query.workspace)).templates
        if query.name not in templates:
            raise not_found("template", query.name, templates)
        return templates[query.name]

    async def page(self, query: ListTemplates) -> Page[Template]:
        found = [
            each
            for each in (await self.available(query.workspace)).templates.values()
            if each.name > query.after
            and query.tier in (None, each.tier)
            and (query.capability is None or query.capability.casefold() in map(str.casefold, each.capabilities))
        ]
        items = tuple(found[: query.limit])
        return Page[Template](items=items, next=items[-1].name if len(found) > query.limit else None)


def template_set_of(context: ValidationContext, models: Mapping[str, ModelConfig]) -> TemplateSet:
    models = real_models(models)
    context = replace(context, models=model_choices(models))
    found = (_template(each, context, models) for _, each in sorted(context.definitions.items()))
    return TemplateSet({each.name: each for each in found if each}, context)


def _template(agent: Agent | Team, context: ValidationContext, models: Mapping[str, ModelConfig]) -> Template | None:
    """Return an agent as a template, if it has capabilities or takes the name of a built-in template."""
    if not isinstance(agent, Agent) or agent.kind != "agent":
        return None
    original = built_in_definitions(with_models=bool(context.models)).get(agent.name)
    if not (capabilities := agent.capabilities or (original.capabilities if isinstance(original, Agent) else ())):
        return None
    tier = ALIASES.get(agent.model, agent.model)
    return Template(
        name=agent.name,
        description=agent.description,
        role=agent.role,
        capabilities=capabilities,
        tier=cast(Tier, tier) if tier in get_args(Tier) else getattr(models.get(agent.model), "tier", None),
        built_in=agent.name in context.built_in,
        problem=next(map(_problem_text, check(agent, context)), None) if models else NO_MODEL,
        definition=agent,
    )


def _problem_text(flaw: Flaw) -> str:
    return f"{flaw} A scripted model does not count." if flaw.field == "model" else str(flaw)
