"""`client.memories`."""

from collections.abc import AsyncIterator, Mapping, Sequence

from pydantic import RootModel

from roundel.calls import ApiCall, IdempotentCall, idempotency_header, path, without_none
from roundel.resources.transport import AsyncTransport
from roundel_contracts.base import Json
from roundel_contracts.memories import Memory, MemoryKind, Recalled
from roundel_contracts.views import Page


def _as_list(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _remember(id: str | None, tags: Sequence[str], **keys: Json) -> ApiCall[Memory]:
    body = {"tags": _as_list(tags), **without_none(**keys)}
    if id is not None:
        return ApiCall("PUT", path("memories", id), Memory, body=body)
    return ApiCall("POST", "/v1/memories", Memory, body=body, headers=idempotency_header())


def _recall(kinds: Sequence[str], tags: Sequence[str], **keys: Json) -> ApiCall[Recalled]:
    return IdempotentCall(
        "POST", "/v1/memories/recall", Recalled, body={"kinds": _as_list(kinds), "tags": _as_list(tags), **keys}
    )


def _list(tags: Sequence[str], **keys: Json) -> ApiCall[Page[Memory]]:
    return ApiCall("GET", "/v1/memories", Page[Memory], {"tag": _as_list(tags), **keys})


class AsyncMemoriesResource:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def remember(
        self,
        content: str,
        *,
        kind: MemoryKind | None = None,
        tags: Sequence[str] = (),
        owner: str | None = None,
        metadata: Mapping[str, Json] | None = None,
        ttl_seconds: float | None = None,
        id: str | None = None,
    ) -> Memory:
        """Store a memory. With an `id`, it replaces the memory of that id."""
        return await self._transport.send(
            _remember(id, tags, content=content, kind=kind, owner=owner, metadata=metadata, ttl_seconds=ttl_seconds)
        )

    async def recall(
        self,
        query: str = "",
        *,
        kinds: Sequence[MemoryKind] = (),
        tags: Sequence[str] = (),
        owner: str | None = None,
        limit: int = 5,
    ) -> Recalled:
        """Search memories. The answer's `items` are the best first."""
        return await self._transport.send(_recall(kinds, tags, query=query, owner=owner, limit=limit))

    async def get(self, id: str) -> Memory:
        """Fetch a memory."""
        return await self._transport.send(ApiCall("GET", path("memories", id), Memory))

    async def delete(self, id: str, *, purge: bool = False) -> None:
        """Delete a memory. With `purge`, delete it from the snapshots that people took too."""
        await self._transport.send(ApiCall("DELETE", path("memories", id), RootModel[None], {"purge": purge}))

    def list(
        self,
        *,
        kind: MemoryKind | None = None,
        tags: Sequence[str] = (),
        owner: str | None = None,
        run: str | None = None,
    ) -> AsyncIterator[Memory]:
        """List memories, the last written first."""
        return self._transport.pages(_list(tags, kind=kind, owner=owner, run=run))
