"""Calls the configured models by name. Whatever happens, a call gives one outcome event."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import structlog
from prometheus_client import Counter

from roundel_contracts.base import Failure
from roundel_contracts.conversation import AssistantMessage, Prompt, Usage
from roundel_contracts.events.run import ModelCompleted, ModelFailed
from roundel_contracts.models import ModelConfig, ModelView
from roundel_core.agent import output_limits
from roundel_core.agent.conversation import BYTES_A_TOKEN, size_of, weight
from roundel_core.error_messages import unknown
from roundel_models.configured_model import ConfiguredModel
from roundel_models.errors import ErrorClass, ModelError
from roundel_models.provider import OnText, Reply
from roundel_models.reasoning import REASONS_UNMARKED, ReasoningFilter, strip_reasoning
from roundel_models.registry import cost_of
from roundel_values.json_values import clean_text
from roundel_values.scrubber import Scrubber

_MESSAGE_CHARS = 2000
_TRIAL_SECONDS = 0.5
_USE_A_PARSER = "Turn on the server's reasoning parser."

_FAILURES = Counter("roundel_model_failures", "Model calls that gave no answer", ["code"])

logger = structlog.get_logger()


@dataclass(slots=True)
class ModelExchange:
    """One model call, and its progress."""

    prompt: Prompt
    request_seq: int
    tokens: int
    """The prompt's estimated size."""
    sent: bool = False
    pieces: list[str] = field(default_factory=list)
    written_bytes: int = 0
    """The size of the model's text so far, including the reasoning that `pieces` lacks."""
    revision: int = 0
    """How often `pieces` were withdrawn."""

    def mark_sent(self) -> None:
        self.sent = True


class ModelPool:
    def __init__(
        self, configs: Mapping[str, ModelConfig], scrubber: Scrubber, earlier: "ModelPool | None" = None
    ) -> None:
        """A model that is configured as it was in `earlier` keeps its breaker and its health."""
        kept = {
            name: model
            for name, model in (earlier.models if earlier else {}).items()
            if model.config == configs.get(name)
        }
        self.models: dict[str, ConfiguredModel] = {
            name: kept.get(name) or ConfiguredModel(name, each) for name, each in configs.items()
        }
        self._scrubber = scrubber

    def views(self) -> list[ModelView]:
        return [ModelView(**dict(m.card), health=m.health, breaker=m.breaker) for m in self.models.values()]

    async def call(self, exchange: ModelExchange, on_text: OnText) -> ModelCompleted | ModelFailed:
        """Call a model, and return its outcome. `on_text` must append each piece to `exchange.pieces`."""
        prompt = exchange.prompt
        model = self.models.get(prompt.model)
        try:
            if model is None:
                raise ModelError(ErrorClass.NOT_FOUND, unknown("model", prompt.model, self.models))
            message, usage = await _answer(model, exchange, on_text)
        except ModelError as error:
            return self.failed(exchange, _failure(model, prompt, error), error.began, error.usage, error.retry_after)
        except Exception as error:
            logger.error("provider_failed", model=prompt.model, exc_info=error)
            failure = ModelError(ErrorClass.UNKNOWN, f"The provider failed: {error!r}.").failure
            return self.failed(exchange, failure, exchange.sent)
        return ModelCompleted(
            request_seq=exchange.request_seq,
            model=prompt.model,
            provider=prompt.settings.provider,
            usage=self._priced(prompt, usage),
            message=message,
        )

    def failed(
        self,
        exchange: ModelExchange,
        error: Failure,
        billed: bool,
        usage: Usage | None = None,
        wait: float | None = None,
    ) -> ModelFailed:
        """Build the event of a failed call. If it may have been `billed` and has no `usage`, the usage is estimated."""
        _FAILURES.labels(error.code).inc()
        written, prompt = clean_text("".join(exchange.pieces)), exchange.prompt
        usage = usage or (_estimate(exchange, exchange.written_bytes) if billed or exchange.written_bytes else Usage())
        message = clean_text(self._scrubber.text(error.message))[:_MESSAGE_CHARS]
        return ModelFailed(
            request_seq=exchange.request_seq,
            model=prompt.model,
            provider=prompt.settings.provider,
            usage=self._priced(prompt, usage),
            error=error.model_copy(update={"message": message}),
            partial=written or None,
            retry_after=wait,
        )

    def _priced(self, prompt: Prompt, usage: Usage) -> Usage:
        model = self.models.get(prompt.model)
        if model is None or model.card.price is None:
            return usage
        return usage.model_copy(update={"cost_usd": cost_of(usage, model.config)})


async def _answer(model: ConfiguredModel, exchange: ModelExchange, on_text: OnText) -> tuple[AssistantMessage, Usage]:
    """The model's reply without the reasoning in its text, and what that used. Raises `ModelError` if it is empty."""
    prompt = exchange.prompt
    known = bool(model.reasons_unmarked or REASONS_UNMARKED.search(prompt.settings.model or ""))
    message, usage = await _streamed(model, exchange, on_text, hold=known and model.reasons_unmarked is not False)
    usage = usage or _estimate(exchange, size_of(message))
    answer, unmarked, doubtful = strip_reasoning(message.text, prompt.system)
    if doubtful and not (known or message.tool_calls):
        what = "The model's reply has a tag that closes reasoning inside a sentence, so its answer cannot be told."
        raise ModelError(ErrorClass.UNFINISHED, what, advice=_USE_A_PARSER, usage=usage, began=True)
    if message.text:
        model.reasons_unmarked = model.reasons_unmarked or (unmarked and not doubtful)
    if not (answer.strip() or message.tool_calls):
        what = "held reasoning and no answer" if message.text.strip() or message.opaque else "was empty"
        raise ModelError(ErrorClass.EMPTY, f"The model's reply {what}.", usage=usage, began=True)
    if not answer.startswith("".join(exchange.pieces)):  # Only the whole text showed where its reasoning ends.
        _withdraw(exchange, on_text)
        on_text(answer)
    # Calls under signed thinking must go back as they came, and their text is nobody's answer.
    sealed = message.tool_calls and message.opaque and message.opaque.bound
    return message if sealed or answer == message.text else message.model_copy(update={"text": answer}), usage


async def _streamed(model: ConfiguredModel, exchange: ModelExchange, on_text: OnText, *, hold: bool) -> Reply:
    """Stream a reply without its reasoning.

    An unknown model may reason without an opening tag, so its first reply is held until its start has been seen.
    """
    prompt, timer = exchange.prompt, None
    on_trial = not hold and model.reasons_unmarked is None and model.may_be_open
    withdraw, expects_json = partial(_withdraw, exchange, on_text), prompt.output_schema is not None
    stream = ReasoningFilter(
        on_text, prompt.system, hold=hold or on_trial, expects_json=expects_json, withdraw=withdraw
    )

    def take(piece: str) -> None:
        nonlocal timer
        exchange.written_bytes += weight(clean_text(piece))
        stream.add(piece)
        if on_trial and timer is None and piece.strip():
            timer = asyncio.get_running_loop().call_later(_TRIAL_SECONDS, stream.release)

    try:
        reply = await model.complete(prompt, exchange.mark_sent, take)
    finally:
        if timer:
            timer.cancel()
            stream.release()
    stream.end()
    return reply


def _withdraw(exchange: ModelExchange, on_text: OnText) -> None:
    """Take back the text so far. The empty piece lets subscribers know at once."""
    exchange.pieces.clear()
    exchange.revision += 1
    on_text("")


def _failure(model: ConfiguredModel | None, prompt: Prompt, error: ModelError) -> Failure:
    """Return an error's failure.

    "Too long" under a guessed output limit becomes a bad request, so a lower one is tried.

    Servers count the output limit against the context window.
    """
    overflows = error.kind is ErrorClass.TOO_LONG and prompt.purpose != "summary"
    limit = prompt.settings.max_output_tokens or 0
    if overflows and model and not model.card.context_window and output_limits.may_be_too_high(model, limit):
        return error.failure.model_copy(update={"code": ErrorClass.REQUEST.code})
    return error.failure


def _estimate(exchange: ModelExchange, written_bytes: int) -> Usage:
    written = written_bytes // BYTES_A_TOKEN
    most = exchange.prompt.settings.max_output_tokens or written
    return Usage(input_tokens=exchange.tokens, output_tokens=min(written, most), estimated=True)
