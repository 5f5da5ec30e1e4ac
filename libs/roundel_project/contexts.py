"""Builds the core's contexts for validation and decisions, from the configuration and installed extensions."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cache
from importlib.metadata import entry_points
from typing import Any, get_args

import structlog

from roundel_contracts.configuration import Configuration
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Agent, Team
from roundel_contracts.entry_points import EntryPointGroup
from roundel_contracts.models import Ability, ModelConfig
from roundel_contracts.problems import Flaw
from roundel_contracts.views import StrategyView
from roundel_core.agent.reminders import RULES, Rule
from roundel_core.agent.routing import ALIASES, Model
from roundel_core.agent.summaries import COMPRESSORS, Compressor
from roundel_core.kernel.inputs import DecisionContext
from roundel_core.validation import ValidationContext
from roundel_formats import cron
from roundel_project.built_in import built_in_definitions, real_models
from roundel_project.limits import LimitSettings

logger = structlog.get_logger()


def validation_context(
    configuration: Configuration,
    definitions: Mapping[str, Agent | Team],
    tools: Mapping[str, ToolSpec],
    strategies: Mapping[str, StrategyView],
    limits: LimitSettings | None = None,
) -> ValidationContext:
    permissions, limits = configuration.permissions, limits or LimitSettings.load()
    barred = [pattern for pattern, action in permissions.tools.items() if action == "deny"]
    barred += [rule.tool for rule in permissions.rules if rule.action == "deny" and not rule.when]
    denied = {name for pattern in barred for name in tools if fnmatchcase(name, pattern)}
    tools = _with_repeat_writes(tools, permissions.repeat_writes)
    models = model_choices(configuration.models)
    ours = built_in_definitions(with_models="default" in real_models(configuration.models))
    return ValidationContext(
        {**ours, **definitions}, tools, models, limits.max_nesting, reminder_rules(), compressors(),
        strategies, denied, _cron_flaws, ours.keys() - definitions.keys(), limits.max_definition_bytes,
        limits.max_fan_out, tuple(configuration.notify), bool(configuration.auth.oidc),
    )  # fmt: skip


def _with_repeat_writes(tools: Mapping[str, ToolSpec], patterns: Sequence[str]) -> Mapping[str, ToolSpec]:
    named = {name for pattern in patterns for name in tools if fnmatchcase(name, pattern)}
    marked = {name: tools[name].model_copy(update={"repeat_writes": True}) for name in named}
    return {**tools, **marked} if marked else tools


def decision_context(
    models: Mapping[str, Model], limits: LimitSettings, complain: Callable[[str, Exception], None]
) -> DecisionContext:
    rules = reminder_rules()
    return DecisionContext(
        models, limits.max_run_events, limits.max_nesting, rules, compressors(), complain, limits.max_fan_out
    )


def _cron_flaws(line: str, timezone: str) -> list[Flaw]:
    return cron.flaws(line, timezone, datetime.now(UTC))


def model_choices(models: Mapping[str, ModelConfig]) -> list[str]:
    """All that an agent's `model` may be: the models' names, and the tiers and abilities that some model has."""
    tiers = {getattr(model, "tier", None) for model in models.values()}
    abilities = {each for model in models.values() for each in getattr(model, "abilities", None) or get_args(Ability)}
    return [
        *models,
        *sorted(filter(None, tiers)),
        *(name for name, tier in ALIASES.items() if tier in tiers),
        *sorted(abilities),
    ]


@cache
def reminder_rules() -> dict[str, Rule]:
    return RULES | _installed(EntryPointGroup.REMINDERS)


@cache
def compressors() -> dict[str, Compressor]:
    return COMPRESSORS | _installed(EntryPointGroup.COMPRESSORS)


def _installed(group: EntryPointGroup) -> dict[str, Any]:
    found = {}
    for entry in entry_points(group=group):
        try:
            found[entry.name] = entry.load()
        except Exception as error:
            logger.error("extension_failed", what=f"{group} {entry.name}", exc_info=error)
    return found
