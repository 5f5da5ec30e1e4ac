"""What is known of a model beyond what `roundel.yaml` says: its window, output limit, abilities and prices.

Windows and prices come from the data bundled with genai-prices, which is imported only when it could add something.
"""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from roundel_contracts.conversation import Usage
from roundel_contracts.models import ModelCard, ModelConfig, Price
from roundel_models.families import Family, family_of

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

FOR_TESTS = ("scripted", "rules")
_LISTED_AS = {
    "anthropic": "anthropic",
    "openai": "openai",
    "azure-openai": "azure",
    "bedrock": "aws",
    "vertex": "google",
}
_HALF_HOURS = [timedelta(minutes=30 * nth) for nth in range(48)]


def card_of(name: str, config: ModelConfig) -> ModelCard:
    """Describe a model. Its configuration overrides the registry."""
    family = Family() if config.provider in FOR_TESTS else family_of(config.model or "")
    known: dict[str, Any] = {"output_limit": family.output_limit, "abilities": family.abilities}
    if not (config.price and config.context_window) and (listing := _listing(config)):
        now = datetime.now(UTC)
        price = _highest(listing, config, [now + later for later in _HALF_HOURS], listing.context_window)
        window = listing.context_window
        window = window - family.reserved if window and window > 2 * family.reserved else window
        known |= {"context_window": window, "price": price}
    said = {key: value for key in ModelCard.model_fields if (value := getattr(config, key, None)) is not None}
    return ModelCard(name=name, **known | said)


def cost_of(usage: Usage, config: ModelConfig) -> float | None:
    """Return the cost of some usage in USD, or None if the model has no price."""
    price = config.price
    if price is None and (listing := _listing(config)):
        price = _highest(listing, config, [datetime.now(UTC)], usage.input_tokens)
    if price is None:
        return None
    read = min(usage.cached_tokens, usage.input_tokens)
    written = min(usage.cache_write_tokens, usage.input_tokens - read)
    return (
        (usage.input_tokens - read - written) * price.input
        + read * (price.input if price.cached_input is None else price.cached_input)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    ) / 1e6


def _listing(config: ModelConfig) -> "ModelInfo | None":
    """Find a model in genai-prices: by its server's address, or else by its provider."""
    url = config.base_url if (config.base_url or "").startswith("https://") else None
    provider = _LISTED_AS.get(config.provider)
    if config.provider in FOR_TESTS or not config.model or not (url or provider):
        return None
    return _find(config.model.removeprefix("google/") if provider == "google" else config.model, provider, url)


@lru_cache(maxsize=1024)
def _find(model: str, provider: str | None, url: str | None) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model, None, None if url else provider, url)[1]
    except LookupError:
        return _find(model, provider, None) if url and provider else None


def _highest(listing: "ModelInfo", config: ModelConfig, times: list[datetime], tokens: int | None) -> Price | None:
    """The highest rates at any of these times, for a prompt of so many tokens or, with None, of any size."""
    options = config.options
    context = {key: options[key] for key in ("service_tier", "speed") if isinstance(options.get(key), str)}
    lists = [listing.get_prices(time, context) for time in times]
    mark = options.get("cache_control")
    for_an_hour = isinstance(mark, dict) and mark.get("ttl") == "1h"

    def rate(key: str) -> float | None:
        rates = [_rate(value, tokens) for each in lists if (value := vars(each).get(f"{key}_mtok")) is not None]
        return max(rates, default=None)

    if (input := rate("input")) is None or (output := rate("output")) is None:
        return None
    write = rate("cache_write_1h" if for_an_hour else "cache_write")
    return Price(input=input, output=output, cached_input=rate("cache_read"), cache_write=write)


def _rate(value: Any, tokens: int | None) -> float:
    """Return the rate for a prompt of so many tokens. Past the start of a tier, all its tokens pay that tier's rate."""
    reached = [tier.price for tier in getattr(value, "tiers", ()) if tokens is None or tokens > tier.start]
    return float(reached[-1] if reached else getattr(value, "base", value))
