"""The interface of model providers. Register one under the entry point group `roundel.providers`."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from roundel_contracts.base import Json
from roundel_contracts.conversation import AssistantMessage, Prompt, Usage
from roundel_contracts.models import ModelConfig

OnText = Callable[[str], None]


class Reply(NamedTuple):
    message: AssistantMessage
    usage: Usage | None
    """The tokens that the call used, or None if the provider reported none."""


class Provider(Protocol):
    def __init__(self, config: ModelConfig) -> None: ...

    @staticmethod
    def request(prompt: Prompt) -> Json:
        """Return exactly the body that `complete` sends.

        It depends on the prompt alone, so that it can be shown later.
        """
        ...

    async def complete(self, prompt: Prompt, on_text: OnText) -> Reply:
        """Call the model, giving `on_text` each piece of its text as it comes.

        Raises `ModelError`, and may be cancelled.
        """
        ...
