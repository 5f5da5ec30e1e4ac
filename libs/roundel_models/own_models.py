"""Describes the model objects that `durable` agents bring: from `roundel.yaml`, or else from the registry."""

from collections.abc import Mapping
from functools import lru_cache

from roundel_contracts.activations import FrameworkModel, WorkflowDecision
from roundel_contracts.models import ModelCard, ModelConfig
from roundel_models.families import family_of
from roundel_models.registry import card_of


def configured_as(own: FrameworkModel, configs: Mapping[str, ModelConfig]) -> str | None:
    """Name the configured model with the same `model`. Among several, prefer the one at the same address."""
    same = [name for name, each in configs.items() if each.model == own.name]
    here = (name for name in same if (configs[name].base_url or "").rstrip("/") == (own.base_url or "").rstrip("/"))
    return next(here, same[0] if same else None)


def config_of(own: FrameworkModel, configs: Mapping[str, ModelConfig]) -> ModelConfig:
    if name := configured_as(own, configs):
        return configs[name]
    return ModelConfig.model_construct(provider=own.provider, model=own.name, base_url=own.base_url)


def with_cards(decision: WorkflowDecision, configs: Mapping[str, ModelConfig]) -> WorkflowDecision:
    """Copy a workflow's decision, adding the card of each model that it calls."""
    commands = list(decision.commands)
    for nth, command in enumerate(commands):
        if own := command.own_model:
            commands[nth] = command.model_copy(update={"own_model": _described(own, configs)})
    return decision.model_copy(update={"commands": tuple(commands)})


def _described(own: FrameworkModel, configs: Mapping[str, ModelConfig]) -> FrameworkModel:
    """The model with its card. Hidden reasoning cannot be cut short, so without a limit it counts at its longest."""
    card = _card(own.name, config_of(own, configs).model_dump_json(exclude_defaults=True))
    limit = card.output_limit if own.unlimited and family_of(own.name).reasons else own.max_output_tokens
    return own.model_copy(update={"card": card, "max_output_tokens": limit})


@lru_cache(256)
def _card(name: str, config: str) -> ModelCard:
    return card_of(name, ModelConfig.model_validate_json(config))
