"""What a provider is. More are added under the entry point group `roundel.providers`."""

from typing import NamedTuple, Protocol

from roundel_contracts.base import Failure
from roundel_contracts.configuration import ModelConfig
from roundel_contracts.conversation import AssistantMessage, Prompt, Usage


class Reply(NamedTuple):
    message: AssistantMessage
    usage: Usage | None
    """None if the provider reported none."""


class ModelError(Exception):
    def __init__(self, code: str, message: str, *, retryable: bool = False, usage: Usage | None = None) -> None:
        super().__init__(message)
        self.failure = Failure(code=code, message=message, retryable=retryable)
        self.usage = usage


class Provider(Protocol):
    def __init__(self, config: ModelConfig) -> None: ...

    async def complete(self, prompt: Prompt) -> Reply:
        """Raises `ModelError`, with a message that says what to do; or `TimeoutError`, after `timeout_seconds`."""
        ...
