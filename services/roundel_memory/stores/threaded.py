"""The base of vector stores with synchronous clients: a thread pool, batching, and one kind of error."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Any, ClassVar, TypeVar

from roundel_memory.stores.contract import Address, Match, Point, Space, StoreFailed

T = TypeVar("T")

TIMEOUT_SECONDS = 30

_POINTS_AT_ONCE = 64
_DOCUMENTS_AT_ONCE = 5000
"""The most documents in one filter. Pinecone takes 10,000 values, and SQLite 32,766."""
_THREADS = 4
_MAX_WAITING = 1000


class ThreadedStore(ABC):
    """A `VectorStore` over a synchronous client. It connects on first use, and again after a failed attempt."""

    NAME: ClassVar[str]

    def __init__(self, address: Address) -> None:
        self.address = address
        self._client: Any = None
        self._connecting = Lock()
        self._waiting = 0
        self._threads = ThreadPoolExecutor(1 if address.path else _THREADS, self.NAME)  # An embedded one has no locks.

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _create(self, client: Any, space: Space) -> None: ...

    @abstractmethod
    def _drop(self, client: Any, space: Space) -> None: ...

    @abstractmethod
    def _upsert(self, client: Any, space: Space, points: list[Point]) -> None: ...

    @abstractmethod
    def _delete(self, client: Any, space: Space, documents: list[int]) -> None: ...

    @abstractmethod
    def _search(self, client: Any, space: Space, vector: list[float], limit: int, among: list[int]) -> list[Match]:
        """Search the points of the documents `among`, or all points if that is empty."""

    async def create(self, space: Space) -> None:
        await self._call(self._create, space)

    async def drop(self, space: Space) -> None:
        await self._call(self._drop, space)

    async def upsert(self, space: Space, points: Sequence[Point]) -> None:
        for batch in _batches(points, _POINTS_AT_ONCE):
            await self._call(self._upsert, space, batch)

    async def delete(self, space: Space, documents: Sequence[int]) -> None:
        for batch in _batches(documents, _DOCUMENTS_AT_ONCE):
            await self._call(self._delete, space, batch)

    async def search(
        self, space: Space, vector: Sequence[float], limit: int, among: Sequence[int] | None = None
    ) -> list[Match]:
        found: list[Match] = []
        for batch in [[]] if among is None else _batches(list(dict.fromkeys(among)), _DOCUMENTS_AT_ONCE):
            found += await self._call(self._search, space, list(vector), limit, batch)
        return sorted(found, key=lambda match: -match.score)[:limit]

    async def close(self) -> None:
        if self._client is not None:
            await self._call(lambda client: client.close())
        self._threads.shutdown(wait=False)

    async def _call(self, work: Callable[..., T], *arguments: object) -> T:
        if self._waiting >= _MAX_WAITING:
            raise StoreFailed(f"{self.NAME} is not keeping up. Try again shortly.")
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._threads.submit(lambda: work(self._connected(), *arguments)))
        except StoreFailed:
            raise
        except Exception as error:  # Each client has errors of its own, and lets its transport's through.
            cause = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
            raise StoreFailed(f"{self.NAME} failed ({cause}). Check it, and `memory.store` in roundel.yaml.") from error
        finally:
            self._waiting -= 1

    def _connected(self) -> Any:
        with self._connecting:
            if self._client is None:
                if bool(self.address.url) == bool(self.address.path):
                    raise StoreFailed(f"Say where {self.NAME} is: give `memory.store` either a `url` or a `path`.")
                self._client = self._connect()
            return self._client


def _batches(items: Sequence[T], size: int) -> Iterator[list[T]]:
    return (list(items[start : start + size]) for start in range(0, len(items), size))
