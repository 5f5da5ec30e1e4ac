"""What an agent's definition can name besides tools: models, and installed reminder rules and compressors."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Any, get_args

import structlog

from roundel_contracts.models import Ability, ModelConfig
from roundel_core.agent.reminders import RULES, Rule
from roundel_core.agent.routing import ALIASES
from roundel_core.agent.summaries import COMPRESSORS, Compressor

logger = structlog.get_logger()


def model_choices(models: Mapping[str, ModelConfig]) -> list[str]:
    """Names, and the tiers and abilities that some model has."""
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
    return RULES | _installed("roundel.reminders")


@cache
def compressors() -> dict[str, Compressor]:
    return COMPRESSORS | _installed("roundel.compressors")


def _installed(group: str) -> dict[str, Any]:
    found = {}
    for entry in entry_points(group=group):
        try:
            found[entry.name] = entry.load()
        except Exception as error:
            logger.error("extension_failed", what=f"{group} {entry.name}", exc_info=error)
    return found
