"""One configured model, with its circuit breaker and its health as this process has seen them."""

import asyncio
from collections import deque
from collections.abc import Callable
from importlib.metadata import entry_points
from time import monotonic

from roundel_contracts.conversation import AssistantMessage, Prompt, Usage
from roundel_contracts.entry_points import EntryPointGroup
from roundel_contracts.models import BreakerState, Health, ModelConfig
from roundel_core.circuit_breaker import Breaker
from roundel_models.errors import ErrorClass, ModelError
from roundel_models.provider import OnText, Provider, Reply
from roundel_models.registry import FOR_TESTS, card_of

HEALTH_SECONDS = 600
"""How long a call counts towards health. Without a limit, a model that is skipped as unhealthy could never recover."""

_PROBE_POLL_SECONDS = 0.05


def load_provider(name: str) -> type[Provider]:
    """Load a provider's class by name. Importing an SDK takes a second, so call this in a thread."""
    provider: type[Provider] = entry_points(group=EntryPointGroup.PROVIDERS)[name].load()
    return provider


class ConfiguredModel:
    def __init__(self, name: str, config: ModelConfig) -> None:
        self.card, self.config = card_of(name, config), config
        self.reasons_unmarked: bool | None = None
        """True if a reply has begun with reasoning that had no opening tag. None until a reply has had text."""
        self._provider: Provider | None = None
        self._loading = asyncio.Lock()
        self._breaker = Breaker(config.breaker)
        self._calls: deque[tuple[float, bool]] = deque(maxlen=config.health.calls)
        self._last_error = ""

    @property
    def may_be_open(self) -> bool:
        """True if this may be an open-weights model, whose server can leave reasoning in the text."""
        return self.config.provider not in FOR_TESTS and self.card.output_limit is None

    @property
    def breaker(self) -> BreakerState:
        return self._breaker.state(monotonic())

    @property
    def health(self) -> Health:
        since = monotonic() - HEALTH_SECONDS
        worked = [well for at, well in self._calls if at > since] or [True]
        share, least = sum(worked) / len(worked), self.config.health
        return "healthy" if share >= least.healthy else "degraded" if share >= least.degraded else "unhealthy"

    async def complete(self, prompt: Prompt, on_sent: Callable[[], None], on_text: OnText) -> Reply:
        """Call the model through its circuit breaker. Calls wait while a probe is in flight. Raises `ModelError`."""
        provider = self._provider or await self.load()
        while not self._breaker.admits(monotonic()):
            if self.breaker == "open":
                what = f"The breaker of {self.card.name} is open. Its last error was: {self._last_error}"
                raise ModelError(
                    ErrorClass.UNAVAILABLE, what, advice="", retry_after=self._breaker.opens_in(monotonic())
                )
            await asyncio.sleep(_PROBE_POLL_SECONDS)
        probe, worked = self._breaker.begin(), None
        on_sent()
        try:
            reply = await self._with_timeout(provider, prompt, on_text)
            worked = True
            return reply
        except ModelError as error:
            if error.kind.is_outage:
                worked, self._last_error = False, str(error)
            raise
        finally:
            self._breaker.end(probe, worked, at := monotonic())
            if worked is not None:
                self._calls.append((at, worked))

    async def _with_timeout(self, provider: Provider, prompt: Prompt, on_text: OnText) -> Reply:
        try:
            async with asyncio.timeout(self.config.timeout_seconds):
                reply: object = await provider.complete(prompt, on_text)
        except TimeoutError:
            what = f"The model did not finish in {self.config.timeout_seconds:g} seconds."
            raise ModelError(ErrorClass.TIMEOUT, what, began=True) from None
        if not (
            isinstance(reply, Reply)
            and isinstance(reply.message, AssistantMessage)
            and isinstance(reply.usage, Usage | None)
        ):
            what = "The provider's `complete` must return a Reply of an AssistantMessage, and a Usage or None."
            raise ModelError(ErrorClass.UNKNOWN, what, began=True)
        return reply

    async def load(self) -> Provider:
        """Return the model's provider. The first call imports its SDK, which takes seconds."""
        async with self._loading:
            if self._provider is None:
                self._provider = await asyncio.to_thread(lambda: load_provider(self.config.provider)(self.config))
            return self._provider
