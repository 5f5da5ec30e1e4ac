"""Asking a model: which one, whether the budgets allow it, and exactly what it is given."""

from roundel_contracts.base import Failure, Instant, later
from roundel_contracts.budgets import Measure, Reservation
from roundel_contracts.conversation import Prompt, UserMessage
from roundel_contracts.events import run as e
from roundel_contracts.models import Ability, ModelSettings
from roundel_core.agent import routing, summaries, wording
from roundel_core.agent.conversation import weight
from roundel_core.agent.mind import Mind
from roundel_core.agent.routing import Model
from roundel_core.run import budgets
from roundel_core.run.circumstances import Circumstances
from roundel_core.run.state import Next, Run, Step

BUDGETED_OUTPUT_TOKENS = 4096
"""A call has no worst case without a limit on its answer. This is it, unless max_output_tokens is set."""
_ANTHROPIC_OUTPUT_TOKENS = 16384
_REWRITE_TOKENS = 1000
_HIDDEN_TOKENS = 600
"""The most that a provider adds to a prompt, to tell the model how tools are called."""


def line_up(step: Step, mind: Mind, around: Circumstances) -> list[Model] | Failure:
    needs: list[Ability] = ["tools"] if mind.tools else []
    if mind.conversation.has_images:
        needs.append("vision")
    priced = any("usd" in each.limits for each in step.accounts)
    return routing.line_up(mind.model, needs, priced, around.models)


def output_tokens(step: Step, model: Model) -> int | None:
    """The limit that a request sets on its answer."""
    if model.config.max_output_tokens:
        return model.config.max_output_tokens
    usual = BUDGETED_OUTPUT_TOKENS if _reserves(step) else None
    if usual is None and model.card.provider == "anthropic":  # Which takes no request without one.
        usual = _ANTHROPIC_OUTPUT_TOKENS if model.card.output_limit else BUDGETED_OUTPUT_TOKENS
    return usual and min(usual, model.card.output_limit or usual, (model.card.context_window or 4 * usual) // 4)


def back_off(run: Run, mind: Mind, model: Model, now: Instant) -> Next:
    """A durable wait before a model that has failed is asked again."""
    if mind.backed_off or not (wait := routing.wait(model, mind.failures, run.id)):
        return []
    due = later(now, wait[1])
    assert due
    return [e.RetryScheduled(attempt=wait[0], due=due, error=mind.failures[-1].error, model=model.card.name)]


def for_a_turn(run: Run, step: Step, mind: Mind, model: Model, first: Model, now: Instant) -> Next:
    conversation = mind.conversation
    written, window = output_tokens(step, model), model.card.context_window
    if written and window and conversation.tokens + written > window:  # Some servers refuse a sum that is over.
        written = max(1, int(0.9 * (window - conversation.tokens)))
    settings = _settings(mind, model, written, mind.agent.output_schema is not None)
    most = conversation.most_tokens(model.card.name) + _HIDDEN_TOKENS * bool(mind.tools) if step.accounts else 0
    request = e.ModelRequested(
        model=model.card.name,
        tokens=conversation.tokens,
        settings=None if settings == mind.settings else settings,
        reserved=_reservation(step, model, most, settings),
        instead_of=None if model is first else first.card.name,
    )
    return _if_affordable(run, step, request, now)


def for_a_summary(
    run: Run, step: Step, mind: Mind, model: Model, first: Model, now: Instant, *, messages: int, window: int
) -> Next:
    written = min(output_tokens(step, model) or BUDGETED_OUTPUT_TOKENS, window // 4)
    settings = _settings(mind, model, written, json=True)
    framing = weight(wording.summariser(mind.agent) + str(summaries.SCHEMA))
    room = max(1, int(0.9 * (window - written) * mind.conversation.bytes_a_token) - framing)
    size = framing + weight(summaries.transcript(mind.conversation.messages[:messages], room))
    request = e.ModelRequested(
        model=model.card.name,
        messages=messages,
        tokens=int(size / mind.conversation.bytes_a_token),
        settings=None if settings == mind.settings else settings,
        summary_bytes=room,
        reserved=_reservation(step, model, size + _HIDDEN_TOKENS, settings),
        instead_of=None if model is first else first.card.name,
    )
    return _if_affordable(run, step, request, now)


def for_rewrites(run: Run, step: Step, mind: Mind, model: Model, now: Instant) -> Next:
    assert step.recalling and step.recalling.query is not None
    count = step.recalling.recall.rewrites
    settings = _settings(mind, model, min(output_tokens(step, model) or _REWRITE_TOKENS, _REWRITE_TOKENS), json=False)
    size = weight(wording.rewriter(count) + step.recalling.query)
    request = e.ModelRequested(
        model=model.card.name,
        tokens=int(size / mind.conversation.bytes_a_token),
        settings=None if settings == mind.settings else settings,
        rewrites=count,
        reserved=_reservation(step, model, size + _HIDDEN_TOKENS, settings),
    )
    return _if_affordable(run, step, request, now)


def prompt(step: Step, after: int = 0) -> Prompt:
    """All that the step's latest request gives its model, or all `after` so many messages of its conversation.

    Nothing is added to a conversation while a request is open.
    """
    mind = step.mind
    assert mind and mind.request and mind.settings
    request, messages = mind.request, mind.conversation.messages
    if request.rewrites and step.recalling:
        return Prompt(
            model=request.model,
            settings=mind.settings,
            system=wording.rewriter(request.rewrites),
            messages=(UserMessage(text=step.recalling.query or "Anything."),),
            tools=(),
            purpose="rewrite",
        )
    if request.summary_bytes:
        return Prompt(
            model=request.model,
            settings=mind.settings,
            system=wording.summariser(mind.agent),
            messages=(UserMessage(text=summaries.transcript(messages[: request.messages], request.summary_bytes)),),
            tools=(),
            output_schema=summaries.SCHEMA,
            purpose="summary",
        )
    system, tools = mind.conversation.preamble
    return Prompt(
        model=request.model,
        settings=mind.settings,
        system=system,
        messages=tuple(messages[after:] if after else messages),
        tools=tools,
        output_schema=mind.agent.output_schema,
    )


def _settings(mind: Mind, model: Model, output_tokens: int | None, json: bool) -> ModelSettings:
    config, last = model.config, mind.settings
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
