"""Which model is asked next: the first choice, again after a wait, and then its fallbacks."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Protocol, get_args

from roundel_contracts.base import Failure
from roundel_contracts.events import run as e
from roundel_contracts.models import Ability, BreakerState, Health, ModelCard, ModelConfig, Tier
from roundel_core.error_messages import unknown
from roundel_values.backoff import Backoff

LOST = "model_lost"
"""The code for a call whose orchestrator died. The model is not to blame."""
TOO_LONG = "model_context_length"
OUTPUT_LIMIT = "model_output_limit"
REFUSED = "model_request"

MAX_LOST = 20
LONGEST_WAIT_SECONDS = 86400

ALIASES = {"haiku": "cheap", "sonnet": "capable", "opus": "premium"}
DEFAULT_ALIASES = (*get_args(Tier), *ALIASES, "inherit")
"""The model names that fall back to `default` when no model matches them."""

_ANSWERS = ("model_refusal", OUTPUT_LIMIT)
"""Failures in which the model did answer. A fallback is not asked to do what it refused, or to run as long."""
_BY_HEALTH = {health: rank for rank, health in enumerate(get_args(Health))}


class Model(Protocol):
    card: ModelCard
    config: ModelConfig

    @property
    def health(self) -> Health: ...
    @property
    def breaker(self) -> BreakerState: ...


def named(wanted: str, models: Mapping[str, Model]) -> list[Model]:
    """The models that a name, a tier or an ability stands for, best first."""
    if wanted in models:
        return [models[wanted]]
    tier = ALIASES.get(wanted, wanted)
    found = [model for model in models.values() if tier == model.card.tier or wanted in model.card.abilities]
    return _best_first(found) or ([models["default"]] if wanted in DEFAULT_ALIASES and "default" in models else [])


def candidates(
    wanted: str, needs: Sequence[Ability], priced: bool, models: Mapping[str, Model]
) -> list[Model] | Failure:
    """Return the models that could answer, in the order in which to try them, or else why none can."""
    if (only := models.get(wanted)) and not (priced or only.card.fallback) and set(needs) <= set(only.card.abilities):
        return [only]
    first = named(wanted, models)
    if not first:
        return Failure(code="model_not_found", message=f"{unknown('model', wanted, models)} See roundel.yaml.")
    others = {name: models[name] for model in first for name in model.card.fallback if name in models}
    all_of_them = first + _best_first([model for model in others.values() if model not in first]) if others else first
    able = [model for model in all_of_them if all(need in model.card.abilities for need in needs)]
    if not able:
        lacking = " and ".join(need for need in needs if need not in first[0].card.abilities)
        message = (
            f"The model {first[0].card.name} lacks {lacking}. Name another, or list its abilities in roundel.yaml."
        )
        return Failure(code="model_unable", message=message)
    if priced and not (able := [model for model in able if model.card.price]):
        message = f"The model {first[0].card.name} has no price, so no budget in USD can be kept. Give it one."
        return Failure(code="model_unpriced", message=message)
    return able


def choose(line: list[Model], failures: Sequence[e.ModelFailed]) -> Model | Failure:
    """Choose the next model to try. One with an open breaker is chosen last, and then fails at once."""
    if not failures:
        return next((model for model in line if model.breaker != "open"), line[0])
    last = failures[-1]
    left = [model for model in line if not _spent(model, failures)]
    if not left or last.error.code in _ANSWERS or sum(each.error.code == LOST for each in failures) > MAX_LOST:
        return _given_up(failures)

    def rank(model: Model) -> tuple[bool, bool]:
        same = model.card.name == last.model
        too_long_a_wait = same and (last.retry_after or 0) > model.config.retries.longest_seconds
        return model.breaker == "open" or too_long_a_wait, not same

    return min(left, key=rank)


def wait(model: Model, failures: Sequence[e.ModelFailed], run: str) -> tuple[int, float] | None:
    """The number of the model's next try, and the seconds before it. None if it need not wait."""
    own = _own(model, failures)
    if not own or failures[-1].error.code == LOST or not own[-1].error.retryable:
        return None
    retries, last = model.config.retries, own[-1]
    jitter = 1 + sha256(f"{run} {last.request_seq}".encode()).digest()[0] / 1024
    seconds = Backoff(retries.first_seconds, retries.longest_seconds).delay(len(own) - 1, jitter)
    return len(own) + 1, max(seconds, min(last.retry_after or 0, LONGEST_WAIT_SECONDS))


def _best_first(models: list[Model]) -> list[Model]:
    return sorted(models, key=lambda model: (_BY_HEALTH[model.health], -model.card.priority))


def _own(model: Model, failures: Sequence[e.ModelFailed]) -> list[e.ModelFailed]:
    return [each for each in failures if each.model == model.card.name and each.error.code != LOST]


def _spent(model: Model, failures: Sequence[e.ModelFailed]) -> bool:
    own = _own(model, failures)
    return bool(own) and (not own[-1].error.retryable or len(own) > model.config.retries.times)


def _given_up(failures: Sequence[e.ModelFailed]) -> Failure:
    """The last error, with what became of the models before it."""
    *earlier, last = {each.model: each for each in failures}.values()
    if not earlier:
        return last.error
    before = "; ".join(f"{each.model} ({each.error.code})" for each in earlier)
    return last.error.model_copy(update={"message": f"{last.model}: {last.error.message} Tried before it: {before}."})
