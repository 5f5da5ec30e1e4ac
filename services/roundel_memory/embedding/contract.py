"""The interface of embedders. Register one under the entry point group `roundel.embedders`."""

from collections.abc import Sequence
from typing import Protocol


class EmbedderError(Exception):
    """An embedder or a reranker could not be loaded, or did not answer. The message names the cause and the remedy."""

    def __init__(self, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.retryable = retryable
        """True if a retry could help."""


class Embedder(Protocol):
    """Turns texts into vectors.

    It is created as `Embedder(config, project)`, in a thread and on first use, so it may load a model then.
    """

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """One vector for each of up to 64 texts. It must not block the event loop."""
