"""What an embedder is. One of the entry point group `roundel.embedders` is made as `Embedder(config, project)`."""

from collections.abc import Sequence
from typing import Protocol


class EmbedderError(Exception):
    """A model could not be had, or did not answer. The message names the cause and the remedy."""

    def __init__(self, message: str, *, passing: bool = False) -> None:
        super().__init__(message)
        self.passing = passing
        """Whether trying again could help."""


class Embedder(Protocol):
    """It is made in a thread, on first use, so it may load a model then."""

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """One vector for each of up to 64 texts. It must not block the event loop."""
