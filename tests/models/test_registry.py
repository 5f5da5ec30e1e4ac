import json
import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest

from roundel_contracts.conversation import Usage
from roundel_contracts.models import ModelCard, ModelConfig, Price
from roundel_models.registry import _listing, card_of, cost_of
from roundel_project.default_models import default_models

HAIKU = {"provider": "anthropic", "model": "claude-haiku-4-5-20251001"}
VARIABLES = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"]


def card(**config):
    return card_of("m", ModelConfig(**config))


def test_a_known_model_needs_only_its_name():
    known = card(**HAIKU)
    assert (known.context_window, known.output_limit, len(known.abilities)) == (200_000, 64_000, 4)
    assert known.price == Price(input=1, output=5, cached_input=0.1, cache_write=1.25)


def test_the_configuration_wins_key_by_key():
    said = card(**HAIKU, context_window=8000, abilities=[])
    assert (said.context_window, said.abilities, said.price) == (8000, (), card(**HAIKU).price)
    assert card(**HAIKU, price={"input": 0, "output": 0}).price == Price(input=0, output=0)


def test_a_window_leaves_out_what_only_the_answer_may_use():
    assert card(provider="openai", model="gpt-5").context_window == 272_000


def test_a_compatible_server_is_known_by_its_address():
    served = {"provider": "openai-compatible", "model": "deepseek-v4-pro"}
    known, local = card(**served, base_url="https://api.deepseek.com"), card(**served, base_url="http://127.0.0.1/v1")
    assert (known.price is None, "json" in known.abilities, local.price) == (False, False, None)


def test_a_gateway_in_front_of_a_provider_has_its_prices():
    assert card(**HAIKU, base_url="https://gateway.example.com").price == card(**HAIKU).price


def test_an_unknown_model_has_no_price_and_every_ability():
    config = ModelConfig(provider="openai", model="nobody-knows")
    assert card_of("m", config) == ModelCard(name="m", provider="openai", model="nobody-knows")
    assert cost_of(Usage(input_tokens=1), config) is None


@pytest.mark.parametrize(("rates", "usd"), [({}, 14), ({"cached_input": 0, "cache_write": 2}, 10)])
def test_cached_tokens_have_their_own_rates_or_else_that_of_input(rates, usd):
    usage = Usage(input_tokens=10**7, output_tokens=10**6, cached_tokens=6 * 10**6, cache_write_tokens=2 * 10**6)
    assert cost_of(usage, ModelConfig(**HAIKU, price={"input": 1, "output": 4, **rates})) == usd


@pytest.mark.parametrize("tokens", [1000, 900_000])
@pytest.mark.parametrize(("provider", "model"), [("anthropic", "claude-haiku-5-5"), ("openai", "gpt-6-luna")])
def test_a_cost_is_that_of_genai_prices_and_never_above_the_cards(provider, model, tokens):
    config, counts = ModelConfig(provider=provider, model=model), {"input_tokens": tokens, "output_tokens": 70}
    usage = Usage(**counts, cached_tokens=300, cache_write_tokens=200)
    theirs = genai_prices.Usage(**counts, cache_read_tokens=300, cache_write_tokens=200)
    cost = cost_of(usage, config)
    assert cost == pytest.approx(float(genai_prices.calc_price(theirs, model, provider_id=provider).total_price))
    assert cost <= cost_of(usage, config.model_copy(update={"price": card_of("m", config).price}))


def test_options_that_change_the_price_are_priced():
    assert card(**HAIKU, options={"cache_control": {"type": "ephemeral", "ttl": "1h"}}).price.cache_write == 2
    luna = {"provider": "openai", "model": "gpt-6-luna"}
    assert card(**luna, options={"service_tier": "flex"}).price.output < card(**luna).price.output


def test_nothing_heavy_is_imported_for_a_model_that_needs_no_looking_up():
    program = """
import sys
import roundel_models.anthropic, roundel_models.openai, roundel_models.openai_compatible
from roundel_models.registry import ModelConfig, Usage, card_of, cost_of
whole = {"provider": "openai", "model": "gpt-5", "context_window": 999, "price": {"input": 1, "output": 1}}
local = {"provider": "openai-compatible", "model": "x", "base_url": "http://127.0.0.1/v1"}
for config in ({"provider": "scripted", "model": "gpt-5"}, {"provider": "rules"}, whole, local):
    card_of("m", ModelConfig(**config)), cost_of(Usage(), ModelConfig(**config))
print({"genai_prices", "openai", "anthropic"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize("variable", VARIABLES)
def test_a_usual_key_gives_three_models_that_the_registry_knows(variable):
    models = default_models({variable: "key"})
    cards = [card_of(name, models[name]) for name in ("cheap", "default", "premium")]
    assert [each.tier for each in cards] == ["cheap", "capable", "premium"]
    assert {model.api_key_env for model in models.values()} == {variable}
    assert all(each.context_window and each.output_limit for each in cards)
    assert not any(_listing(model).deprecated for model in models.values())
    assert cards[0].price.output < cards[1].price.output < cards[2].price.output


@pytest.mark.long
def test_no_usual_model_is_retired_in_the_newest_registry(tmp_path):
    """genai-prices has no dates of retirement, and LiteLLM's data file does. None of LiteLLM's code is run."""
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--only-binary", ":all:"]
    subprocess.run([*install, "--python", sys.executable, "--target", tmp_path, "litellm"], check=True)
    listed = json.loads((tmp_path / "litellm/model_prices_and_context_window_backup.json").read_text())
    for config in (config for variable in VARIABLES for config in default_models({variable: "key"}).values()):
        entry = listed.get(f"gemini/{config.model}") or listed[config.model]
        assert entry["max_input_tokens"] and entry["output_cost_per_token"], config.model
        assert entry.get("deprecation_date", "9999") > datetime.now(UTC).date().isoformat(), config.model


def test_the_first_key_that_is_set_decides():
    assert default_models(dict.fromkeys(VARIABLES, "key"))["default"].provider == "anthropic"
    assert default_models({"ANTHROPIC_API_KEY": " ", "OPENAI_API_KEY": "key"})["default"].provider == "openai"
    assert default_models({}) == {}
