"""How many tokens an answer may have, thinking included, before any budget is looked at.

A model's own `max_output_tokens` is final. Without it, a request has a limit only if the API demands one, or a budget
must reserve for it. That limit is Roundel's guess, so an answer that fails for it is asked for again with another.
"""

from roundel_core.agent.routing import OUTPUT_LIMIT, REFUSED, Model
from roundel_core.agent.state import AgentState

SAFE = 4096
"""An output limit that every server accepts."""
USUAL = 16_384

_LEAST = 256
_UNDER_A_BUDGET = 32_768
_MOST = 131_072


def first(model: Model, *, needed: bool) -> int | None:
    """Return the output limit for a first try. With `needed` it is never None."""
    card = model.card
    if model.config.max_output_tokens:
        return model.config.max_output_tokens
    if needed:
        usual = _UNDER_A_BUDGET if card.output_limit or card.context_window else USUAL
    elif card.provider in ("anthropic", "bedrock") or (card.provider == "vertex" and "claude" in (card.model or "")):
        usual = USUAL if card.output_limit else SAFE
    else:
        return None
    usual = min(usual, card.output_limit or usual, (card.context_window or 4 * usual) // 4)
    return max(usual, least(model)) if _thinking(model) else usual


def least(model: Model) -> int:
    """Return the lowest useful output limit. Anthropic refuses one that is within the thinking budget."""
    return _thinking(model) + _LEAST


def for_a_turn(agent: AgentState, model: Model, *, needed: bool) -> int | None:
    """Return the output limit for the next try, given how the turn's earlier tries failed."""
    limit, codes = first(model, needed=needed), _codes(agent, model)
    if limit and not model.config.max_output_tokens:
        if REFUSED in codes:
            limit = min(limit, SAFE)
        elif OUTPUT_LIMIT in codes:
            limit = min(
                max(limit, 4 * cut_off_at(agent, model), _sent(agent, model)), model.card.output_limit or _MOST, _MOST
            )
    tokens, window = agent.conversation.tokens, model.card.context_window
    if limit and window and tokens + limit > window:  # Some servers refuse a sum that is over.
        return max(1, int(0.9 * (window - tokens)))
    return limit


def cut_off_at(agent: AgentState, model: Model) -> int:
    """The limit of the model's last try, if that proved too low. Otherwise 0."""
    return _sent(agent, model) if _codes(agent, model)[-1:] == [OUTPUT_LIMIT] else 0


def another_may_help(agent: AgentState, model: Model, *, needed: bool) -> bool:
    """Whether the turn's last failure, which is this model's, may have been the fault of a limit that Roundel chose."""
    sent = _sent(agent, model)
    if not sent or (agent.request and agent.request.summary_bytes) or model.config.max_output_tokens:
        return False
    last = agent.failures[-1]
    limit = for_a_turn(agent, model, needed=needed) or 0
    if last.error.code == REFUSED:
        return may_be_too_high(model, sent) and least(model) <= limit <= SAFE
    return last.error.code == OUTPUT_LIMIT and limit > sent


def may_be_too_high(model: Model, limit: int) -> bool:
    """Whether a limit was a guess that may be beyond the model, and a safe one is left to try."""
    return not (model.config.max_output_tokens or model.card.output_limit) and least(model) <= SAFE < limit


def was_high(agent: AgentState) -> bool:
    """Whether the latest request had a limit that a server may refuse."""
    return bool(agent.settings and (agent.settings.max_output_tokens or 0) > SAFE)


def _sent(agent: AgentState, model: Model) -> int:
    """Return the output limit of the latest request if it went to this model, and otherwise 0."""
    same = agent.request and agent.request.model == model.card.name
    return (agent.settings.max_output_tokens or 0) if same and agent.settings else 0


def _codes(agent: AgentState, model: Model) -> list[str]:
    return [each.error.code for each in agent.failures if each.model == model.card.name]


def _thinking(model: Model) -> int:
    thinking = model.config.options.get("thinking")
    tokens = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
    return tokens if isinstance(tokens, int) and tokens > 0 else 0
