"""Asking a model: which one, whether the budgets allow it, and exactly what it is given."""

from roundel_contracts.base import Failure, Instant, later
from roundel_contracts.budgets import Measure, Reservation
from roundel_contracts.events import run as e
from roundel_contracts.models import Ability, ModelSettings
from roundel_core.agent import routing, summaries, wording
from roundel_core.agent.conversation import weight
from roundel_core.agent.routing import Model
from roundel_core.agent.state import AgentState
from roundel_core.kernel.context import DecisionContext
from roundel_core.kernel.run import Next, Run, Step
from roundel_core.steps import budgets

BUDGETED_OUTPUT_TOKENS = 4096
"""A call has no worst case without a limit on its answer. This is it, unless max_output_tokens is set."""
_ANTHROPIC_OUTPUT_TOKENS = 16384
_REWRITE_TOKENS = 1000
_HIDDEN_TOKENS = 600
"""The most that a provider adds to a prompt, to tell the model how tools are called."""


def line_up(step: Step, agent: AgentState, context: DecisionContext) -> list[Model] | Failure:
    needs: list[Ability] = ["tools"] if agent.tools else []
    if agent.conversation.has_images:
        needs.append("vision")
    priced = any("usd" in each.limits for each in step.accounts)
    return routing.line_up(agent.model, needs, priced, context.models)


def output_tokens(step: Step, model: Model) -> int | None:
    """The limit that a request sets on its answer."""
    if model.config.max_output_tokens:
        return model.config.max_output_tokens
    usual = BUDGETED_OUTPUT_TOKENS if _reserves(step) else None
    if usual is None and model.card.provider == "anthropic":  # Which takes no request without one.
        usual = _ANTHROPIC_OUTPUT_TOKENS if model.card.output_limit else BUDGETED_OUTPUT_TOKENS
    return usual and min(usual, model.card.output_limit or usual, (model.card.context_window or 4 * usual) // 4)


def back_off(run: Run, agent: AgentState, model: Model, now: Instant) -> Next:
    """A durable wait before a model that has failed is asked again."""
    if agent.backed_off or not (wait := routing.wait(model, agent.failures, run.id)):
        return []
    due = later(now, wait[1])
    assert due
    return [e.RetryScheduled(attempt=wait[0], due=due, error=agent.failures[-1].error, model=model.card.name)]


def for_a_turn(run: Run, step: Step, agent: AgentState, model: Model, first: Model, now: Instant) -> Next:
    conversation = agent.conversation
    written, window = output_tokens(step, model), model.card.context_window
    if written and window and conversation.tokens + written > window:  # Some servers refuse a sum that is over.
        written = max(1, int(0.9 * (window - conversation.tokens)))
    settings = _settings(agent, model, written, agent.definition.output_schema is not None)
    most = conversation.most_tokens(model.card.name) + _HIDDEN_TOKENS * bool(agent.tools) if step.accounts else 0
    request = e.ModelRequested(
        model=model.card.name,
        tokens=conversation.tokens,
        settings=None if settings == agent.settings else settings,
        reserved=_reservation(step, model, most, settings),
        instead_of=None if model is first else first.card.name,
    )
    return _if_affordable(run, step, request, now)


def for_a_summary(
    run: Run, step: Step, agent: AgentState, model: Model, first: Model, now: Instant, *, messages: int, window: int
) -> Next:
    written = min(output_tokens(step, model) or BUDGETED_OUTPUT_TOKENS, window // 4)
    settings = _settings(agent, model, written, json=True)
    framing = weight(wording.summariser(agent.definition) + str(summaries.SCHEMA))
    room = max(1, int(0.9 * (window - written) * agent.conversation.bytes_a_token) - framing)
    size = framing + weight(summaries.transcript(agent.conversation.messages[:messages], room))
    request = e.ModelRequested(
        model=model.card.name,
        messages=messages,
        tokens=int(size / agent.conversation.bytes_a_token),
        settings=None if settings == agent.settings else settings,
        summary_bytes=room,
        reserved=_reservation(step, model, size + _HIDDEN_TOKENS, settings),
        instead_of=None if model is first else first.card.name,
    )
    return _if_affordable(run, step, request, now)


def for_rewrites(run: Run, step: Step, agent: AgentState, model: Model, now: Instant) -> Next:
    assert step.lookup and step.lookup.query is not None
    count = step.lookup.recall.rewrites
    settings = _settings(agent, model, min(output_tokens(step, model) or _REWRITE_TOKENS, _REWRITE_TOKENS), json=False)
    size = weight(wording.rewriter(count) + step.lookup.query)
    request = e.ModelRequested(
        model=model.card.name,
        tokens=int(size / agent.conversation.bytes_a_token),
        settings=None if settings == agent.settings else settings,
        rewrites=count,
        reserved=_reservation(step, model, size + _HIDDEN_TOKENS, settings),
    )
    return _if_affordable(run, step, request, now)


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
    return any("usd" in account.limits or "tokens" in account.limits for account in step.accounts)


def _reservation(step: Step, model: Model, read: int, settings: ModelSettings) -> Reservation | None:
    if not _reserves(step):
        return None
    price, written = model.card.price, settings.max_output_tokens or 0
    usd = (read * max(price.input, price.cache_write or 0) + written * price.output) / 1e6 if price else 0
    return Reservation(tokens=read + written, usd=usd)


def _if_affordable(run: Run, step: Step, request: e.ModelRequested, now: Instant) -> Next:
    if not step.accounts:
        return [request]
    need: dict[Measure, float] = {"steps": 1}
    if request.reserved:
        need |= {"tokens": request.reserved.tokens, "usd": request.reserved.usd}
    refusal = budgets.refusal(run, step, need, now)
    return [request] if refusal is None else refusal
