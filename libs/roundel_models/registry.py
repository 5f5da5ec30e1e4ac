"""What is known of a model beyond what `roundel.yaml` says: its window, output limit, abilities and prices."""

from roundel_contracts.conversation import Usage
from roundel_contracts.models import ModelCard, ModelConfig


def card_of(name: str, config: ModelConfig) -> ModelCard:
    """What the configuration says wins."""
    said = {key: value for key in ModelCard.model_fields if (value := getattr(config, key, None)) is not None}
    return ModelCard(name=name, **said)


def cost_of(usage: Usage, config: ModelConfig) -> float | None:
    """In USD. None if the model has no price."""
    if config.price is None:
        return None
    return (usage.input_tokens * config.price.input + usage.output_tokens * config.price.output) / 1e6
