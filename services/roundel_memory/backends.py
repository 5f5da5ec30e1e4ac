"""The embedder, reranker and vector store that `roundel.yaml` configures. Each is created on first use."""

import asyncio
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Any, TypeVar

from roundel_contracts.base import StrictContract
from roundel_contracts.entry_points import EntryPointGroup
from roundel_contracts.memory_settings import LocalModel, MemoryConfig, StoreConfig
from roundel_contracts.problems import Refused, Unavailable
from roundel_core.error_messages import unknown
from roundel_memory.embedding.contract import Embedder, EmbedderError
from roundel_memory.metrics import EMBEDDING_SECONDS
from roundel_memory.stores.contract import Address, StoreFailed, VectorStore
from roundel_memory.stores.pgvector import Pgvector
from roundel_service.runtime import Runtime

T = TypeVar("T")

NO_EMBEDDER = "No embedder is set up. The operator can add `memory: {embedder: {model: NAME}}` to roundel.yaml."

_BATCH_SIZE = 64


class Backends:
    """Gives access to the backends. A failure is raised as `Refused`: 503 if a retry could help, and otherwise 409."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.pgvector = Pgvector(runtime.database)
        self._instances: dict[str, tuple[StrictContract, asyncio.Future[Any]]] = {}

    @property
    def config(self) -> MemoryConfig:
        return self._runtime.configuration.memory

    @property
    def embedder(self) -> str | None:
        """The configured embedder's identity, or None. Store it beside every vector."""
        return self.config.embedder.identity if self.config.embedder else None

    async def embed(self, texts: Sequence[str], *, query: bool = False) -> list[list[float]]:
        """Embed texts as unit vectors, so that a dot product is a cosine."""
        if (config := self.config.embedder) is None:
            raise Refused(409, "no_embedder", NO_EMBEDDER)
        prefix = config.query_prefix if query else config.document_prefix
        vectors: list[Any] = []
        with self.translate_errors():
            embedder: Embedder = await self._get_or_create(
                "embedder",
                config,
                lambda: load_entry_point(EntryPointGroup.EMBEDDERS, config.provider)(
                    config, self._runtime.settings.project
                ),
            )
            for start in range(0, len(texts), _BATCH_SIZE):
                batch = [prefix + text for text in texts[start : start + _BATCH_SIZE]]
                with EMBEDDING_SECONDS.time():
                    vectors += map(_normalised, await embedder.embed(batch))
            if len(vectors) != len(texts) or len(set(map(len, vectors))) > 1:
                raise EmbedderError(f"{config.identity} did not give one vector of the same size for each text.")
        return vectors

    async def rerank(self, query: str, texts: Sequence[str]) -> list[float]:
        """Score how well each text answers the query, from 0 to 1."""
        if (config := self.config.reranker) is None:
            remedy = "The operator can add `memory: {reranker: {model: NAME}}` to roundel.yaml."
            raise Refused(409, "no_reranker", f"No reranker is set up. {remedy}")
        with self.translate_errors():
            reranker = await self._get_or_create("reranker", config, lambda: self._reranker(config))
            scores: list[float] = await reranker.score(query, texts)
        return scores

    async def store(self) -> VectorStore:
        """Return the configured vector store. Call its methods within `translate_errors`."""
        config = self.config.store
        if config.provider == "pgvector":
            return self.pgvector
        with self.translate_errors():
            store: VectorStore = await self._get_or_create("store", config, lambda: self._store(config))
        return store

    async def why_no_vectors(self) -> str | None:
        """Explain why vector search is unavailable, or return None if it is available."""
        if self.embedder is None:
            return NO_EMBEDDER
        with self.translate_errors():
            return await self.pgvector.missing() if self.config.store.provider == "pgvector" else None

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Turn a backend's failure into a `Refused`, with secrets masked."""
        try:
            yield
        except StoreFailed as error:
            raise Unavailable(self._runtime.scrubber().text(str(error)), "vector_store_failed") from error
        except EmbedderError as error:
            detail = self._runtime.scrubber().text(str(error))
            raise (
                Unavailable(detail, "model_failed") if error.retryable else Refused(409, "not_set_up", detail)
            ) from error

    async def close(self) -> None:
        for kind in list(self._instances):
            await self._discard(kind)

    async def _get_or_create(self, kind: str, config: StrictContract, make: Callable[[], T]) -> T:
        """Create a backend once for all concurrent callers. After a failure, the next caller tries again."""
        while kind in self._instances and (self._instances[kind][0] != config or _failed(self._instances[kind][1])):
            await self._discard(kind)
        if kind not in self._instances:
            self._instances[kind] = config, asyncio.ensure_future(asyncio.to_thread(_with_import_advice, make))
        made: T = await asyncio.shield(self._instances[kind][1])
        return made

    async def _discard(self, kind: str) -> None:
        _, future = self._instances.pop(kind)
        if future.done() and not _failed(future) and hasattr(future.result(), "close"):
            await future.result().close()

    def _reranker(self, config: LocalModel) -> Any:
        from roundel_memory.embedding.local import CrossEncoder

        return CrossEncoder(config, self._runtime.settings.project)

    def _store(self, config: StoreConfig) -> Any:
        if config.api_key_env and not os.environ.get(config.api_key_env, "").strip():
            raise EmbedderError(f"{config.api_key_env} is not set where the memory service runs. Export it.")
        path = str(self._runtime.settings.project / config.path) if config.path else None
        key = os.environ[config.api_key_env].strip() if config.api_key_env else None
        return load_entry_point(EntryPointGroup.VECTOR_STORES, config.provider)(
            Address(config.url, path, key, config.options)
        )


def load_entry_point(group: EntryPointGroup, name: str) -> Any:
    """Load what an installed package registers under this group and name."""
    found = entry_points(group=group)
    if name not in found.names:
        kind = group.name.lower().removesuffix("s").replace("_", " ")
        raise EmbedderError(unknown(kind, name, found.names))
    return found[name].load()


def _with_import_advice(make: Callable[[], T]) -> T:
    try:
        return make()
    except ImportError as error:
        remedy = "Install Roundel with the extra that has it: `local`, or the store's name."
        raise EmbedderError(f"A package is missing where the memory service runs ({error}). {remedy}") from error


def _failed(future: "asyncio.Future[Any]") -> bool:
    return future.done() and (future.cancelled() or future.exception() is not None)


def _normalised(vector: Sequence[float]) -> list[float]:
    length = math.hypot(*vector)
    if not 0 < length < math.inf:
        raise EmbedderError("The embedder gave a vector that is zero or not finite. Check `memory.embedder`.")
    return [float(part) / length for part in vector]
