"""The configured models by name. Whatever happens in a call, it gives one outcome event."""

import asyncio
from collections.abc import Mapping
from importlib.metadata import entry_points

from prometheus_client import Counter

from roundel_contracts.base import Failure
from roundel_contracts.configuration import ModelConfig
from roundel_contracts.conversation import Prompt, Usage
from roundel_contracts.events.run import ModelCompleted, ModelFailed
from roundel_contracts.problems import unknown
from roundel_contracts.scrubbing import Scrubber
from roundel_contracts.values import clean_text
from roundel_models.provider import ModelError, Provider, Reply

_CHARS_A_TOKEN = 4
_MESSAGE_CHARS = 2000

_FAILURES = Counter("roundel_model_failures", "Model calls that gave no answer", ["code"])


class Models:
    def __init__(self, configs: Mapping[str, ModelConfig], scrubber: Scrubber) -> None:
        self._configs = configs
        self._scrubber = scrubber
        self._providers: dict[str, Provider] = {}

    async def call(self, prompt: Prompt, request_seq: int) -> ModelCompleted | ModelFailed:
        name = prompt.model
        config = self._configs.get(name)
        try:
            if config is None:
                raise ModelError("model_not_found", f"{unknown('model', name, self._configs)} See roundel.yaml.")
            provider = self._providers.get(name) or await self._load(name, config)
            reply = await provider.complete(prompt)
        except Exception as error:
            failure = self._failure(error)
            _FAILURES.labels(failure.code).inc()
            usage = error.usage if isinstance(error, ModelError) and error.usage else Usage()
            return ModelFailed(
                request_seq=request_seq,
                model=name,
                provider=config and config.provider,
                usage=_priced(usage, config),
                error=failure,
            )
        return ModelCompleted(
            request_seq=request_seq,
            model=name,
            provider=config.provider,
            usage=_priced(reply.usage or _estimate(prompt, reply), config),
            message=reply.message,
        )

    async def _load(self, name: str, config: ModelConfig) -> Provider:
        """In a thread, because importing an SDK takes a second."""
        entry = entry_points(group="roundel.providers")[config.provider]
        provider: Provider = await asyncio.to_thread(lambda: entry.load()(config))
        return self._providers.setdefault(name, provider)

    def _failure(self, error: Exception) -> Failure:
        if isinstance(error, ModelError):
            failure = error.failure
        elif isinstance(error, TimeoutError):
            message = "The model did not finish in time. Raise its timeout_seconds in roundel.yaml."
            failure = Failure(code="model_timeout", message=message, retryable=True)
        else:
            failure = Failure(code="model_error", message=f"The provider failed: {error!r}")
        message = clean_text(self._scrubber.text(failure.message))[:_MESSAGE_CHARS]
        return failure.model_copy(update={"message": message})


def _estimate(prompt: Prompt, reply: Reply) -> Usage:
    sent, received = len(prompt.to_bytes()), len(reply.message.to_bytes())
    return Usage(input_tokens=sent // _CHARS_A_TOKEN, output_tokens=received // _CHARS_A_TOKEN, estimated=True)


def _priced(usage: Usage, config: ModelConfig | None) -> Usage:
    if config is None or config.price is None:
        return usage
    cost = (usage.input_tokens * config.price.input + usage.output_tokens * config.price.output) / 1e6
    return usage.model_copy(update={"cost_usd": cost})
