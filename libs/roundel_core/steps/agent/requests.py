"""Asking a model: which one, whether the budgets allow it, and exactly what it is given."""

import math
from typing import Any

from roundel_contracts.base import Failure, Instant, later
from roundel_contracts.budgets import Measure, Reservation
from roundel_contracts.events import run as e
from roundel_contracts.models import Ability, ModelSettings
from roundel_core.agent import output_limits, prompts, routing, summaries
from roundel_core.agent.conversation import weight
from roundel_core.agent.routing import Model
from roundel_core.agent.state import AgentState
from roundel_core.kernel.inputs import DecisionContext
from roundel_core.kernel.run import Next, RunState, Step
from roundel_core.steps import budgets

_SHARE = 0.75
"""The most that a first try reserves of a budget's remainder, so that other calls and a retry still fit."""
_HIDDEN_TOKENS = 600
"""The most that a provider adds to a prompt, to tell the model how tools are called."""


def candidates(step: Step, agent: AgentState, context: DecisionContext) -> list[Model] | Failure:
    needs: list[Ability] = ["tools"] if agent.tools else []
    if agent.conversation.has_images:
        needs.append("vision")
    priced = any("usd" in each.limits for each in step.accounts)
    return routing.candidates(agent.model, needs, priced, context.models)


def room_for_an_answer(step: Step, model: Model) -> int:
    """The tokens of the window that compression keeps free."""
    limit = output_limits.first(model, needed=_reserves(step)) or 0
    return limit if model.config.max_output_tokens else min(limit, output_limits.USUAL)


def with_another_limit(step: Step, agent: AgentState, line: list[Model]) -> Model | None:
    """The model that has just failed, if it is to be asked again with another limit on its answer."""
    if not agent.failures:
        return None
    failed = (model for model in line if model.card.name == agent.failures[-1].model)
    return next((each for each in failed if output_limits.another_may_help(agent, each, needed=_reserves(step))), None)


def back_off(run: RunState, agent: AgentState, model: Model, now: Instant) -> Next:
    """A durable wait before a model that has failed is asked again."""
    if agent.backed_off or not (wait := routing.wait(model, agent.failures, run.id)):
        return []
    due = later(now, wait[1])
    assert due
    return [e.RetryScheduled(attempt=wait[0], due=due, error=agent.failures[-1].error, model=model.card.name)]


def for_a_turn(run: RunState, step: Step, agent: AgentState, model: Model, first: Model, now: Instant) -> Next:
    conversation = agent.conversation
    most = conversation.most_tokens(model.card) + _HIDDEN_TOKENS * bool(agent.tools) if step.accounts else 0
    wanted = output_limits.for_a_turn(agent, model, needed=_reserves(step))
    written = _within_budgets(step, model, most, wanted, output_limits.cut_off_at(agent, model))
    settings = _settings(agent, model, written, agent.definition.output_schema is not None)
    return _request(run, step, model, first, settings, most, now, tokens=conversation.tokens)


def for_a_durable_agent(run: RunState, step: Step, model: Model, most: int, tokens: int, now: Instant) -> Next:
    """Build a `durable` agent's request. `most` bounds the prompt's tokens, and `tokens` estimates them."""
    most += _HIDDEN_TOKENS
    written = _within_budgets(step, model, most, output_limits.first(model, needed=True) if _reserves(step) else None)
    settings = ModelSettings(provider=model.card.provider, model=model.card.model, max_output_tokens=written)
    return _request(run, step, model, model, settings, most, now, tokens=tokens)


def for_a_summary(
    run: RunState,
    step: Step,
    agent: AgentState,
    model: Model,
    first: Model,
    now: Instant,
    *,
    messages: int,
    window: int,
) -> Next:
    written = min(output_limits.first(model, needed=True) or window, window // 4)
    framing = weight(prompts.summariser(agent.definition) + str(summaries.SCHEMA))
    room = max(1, int(0.9 * (window - written) * agent.conversation.bytes_a_token) - framing)
    size = framing + weight(summaries.transcript(agent.conversation.messages[:messages], room))
    settings = _settings(agent, model, _within_budgets(step, model, size + _HIDDEN_TOKENS, written), json=True)
    fields = {"messages": messages, "tokens": int(size / agent.conversation.bytes_a_token), "summary_bytes": room}
    return _request(run, step, model, first, settings, size + _HIDDEN_TOKENS, now, **fields)


def for_rewrites(run: RunState, step: Step, agent: AgentState, model: Model, now: Instant) -> Next:
    assert step.lookup and step.lookup.query is not None
    count = step.lookup.recall.rewrites
    size = weight(prompts.rewriter(count) + step.lookup.query)
    refused = agent.request and agent.request.rewrites and output_limits.was_high(agent)
    wanted = output_limits.SAFE if refused else output_limits.first(model, needed=_reserves(step))
    settings = _settings(agent, model, _within_budgets(step, model, size + _HIDDEN_TOKENS, wanted), json=False)
    tokens = int(size / agent.conversation.bytes_a_token)
    return _request(run, step, model, model, settings, size + _HIDDEN_TOKENS, now, tokens=tokens, rewrites=count)


def _settings(agent: AgentState, model: Model, output_tokens: int | None, json: bool) -> ModelSettings:
    config, last = model.config, agent.settings
    fields = {
        "provider": config.provider,
        "model": config.model,
        "max_output_tokens": output_tokens,
        "max_tokens_key": config.max_tokens_key,
        "caching": config.caching,
        "json_mode": json and "json" in model.card.abilities,
        "options": config.options,
    }
    return last if last and vars(last) == fields else ModelSettings.model_validate(fields)


def _reserves(step: Step) -> bool:
    return bool(step.accounts) and any("usd" in each.limits or "tokens" in each.limits for each in step.accounts)


def _within_budgets(step: Step, model: Model, read: int, wanted: int | None, cut_off_at: int = 0) -> int | None:
    """The limit on an answer, lowered to what the budgets can pay for. If that is too little, they refuse the call."""
    if wanted is None or model.config.max_output_tokens or not _reserves(step):
        return wanted
    left = _affordable(step, model, read, beside_open_calls=False)
    if cut_off_at:
        return int(min(wanted, max(left, 1.25 * cut_off_at + 1)))
    share = _SHARE * _affordable(step, model, read, beside_open_calls=True)
    return int(min(wanted, max(share, min(left, output_limits.SAFE), output_limits.least(model))))


def _affordable(step: Step, model: Model, read: int, *, beside_open_calls: bool) -> float:
    """How many tokens every budget around the step lets the model write, after it has read so many."""
    rates: dict[Measure, tuple[float, float]] = {"tokens": (1, 1), "usd": _usd_a_token(model)}
    most = math.inf
    for account in step.accounts:
        for measure, (to_read, to_write) in rates.items():
            if measure in account.limits and to_write:
                taken = account.spent[measure] + (account.reserved(measure) if beside_open_calls else 0)
                most = min(most, (account.limits[measure] - taken - read * to_read) / to_write)
    return most


def _usd_a_token(model: Model) -> tuple[float, float]:
    """Return the highest price of an input token and of an output token."""
    price = model.card.price
    return (max(price.input, price.cache_write or 0) / 1e6, price.output / 1e6) if price else (0, 0)


def _reservation(step: Step, model: Model, read: int, settings: ModelSettings) -> Reservation | None:
    if not _reserves(step):
        return None
    (to_read, to_write), written = _usd_a_token(model), settings.max_output_tokens or 0
    return Reservation(tokens=read + written, usd=read * to_read + written * to_write)


def _request(
    run: RunState, step: Step, model: Model, first: Model, settings: ModelSettings, most: int, now: Instant, **more: Any
) -> Next:
    """Request a model call whose prompt has at `most` so many tokens, if the budgets allow it."""
    request = e.ModelRequested(
        model=model.card.name,
        settings=None if step.agent and settings == step.agent.settings else settings,
        reserved=_reservation(step, model, most, settings),
        instead_of=None if model is first else first.card.name,
        **more,
    )
    if not step.accounts:
        return [request]
    need: dict[Measure, float] = {"steps": 1}
    if request.reserved:
        need |= {"tokens": request.reserved.tokens, "usd": request.reserved.usd}
    refusal = budgets.refusal(run, step, need, now)
    return [request] if refusal is None else refusal
