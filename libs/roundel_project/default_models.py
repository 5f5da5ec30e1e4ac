"""The default models of a project that configures none, chosen by which provider's API key is set."""

from collections.abc import Mapping
from typing import NamedTuple

from roundel_contracts.models import ModelConfig, Tier


class _ProviderDefaults(NamedTuple):
    provider: str
    models: tuple[str, str, str]
    """The models in the order of `_TIERS`. The registry has a context window and a price for each."""
    base_url: str | None = None


_TIERS: dict[str, Tier] = {"default": "capable", "cheap": "cheap", "premium": "premium"}
_BY_VARIABLE = {
    "ANTHROPIC_API_KEY": _ProviderDefaults("anthropic", ("claude-sonnet-5-5", "claude-haiku-5-5", "claude-opus-5-5")),
    "OPENAI_API_KEY": _ProviderDefaults("openai", ("gpt-6.2-sol", "gpt-6-luna", "gpt-6.3-astra")),
    "GEMINI_API_KEY": _ProviderDefaults(
        "openai-compatible",
        ("gemini-3.8-flash", "gemini-3.5-flash-lite", "gemini-4-carbon"),
        "https://generativelanguage.googleapis.com/v1beta/openai",
    ),
}


def default_models(environ: Mapping[str, str]) -> dict[str, ModelConfig]:
    """The models of the first provider whose key is set. Only one is used, so no data goes to a second unasked."""
    for variable, (provider, models, base_url) in _BY_VARIABLE.items():
        if environ.get(variable, "").strip():
            return {
                name: ModelConfig(provider=provider, model=model, base_url=base_url, api_key_env=variable, tier=tier)
                for (name, tier), model in zip(_TIERS.items(), models, strict=True)
            }
    return {}
