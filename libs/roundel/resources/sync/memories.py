# Generated from libs/roundel/resources/memories.py by `make format`. Do not edit.
"""`client.memories`."""

from collections.abc import Iterator, Mapping, Sequence

from pydantic import RootModel

from roundel.calls import ApiCall, IdempotentCall, idempotency_header, path, without_none
from roundel.resources.sync.transport import Transport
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


class MemoriesResource:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def remember(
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
        return self._transport.send(
            _remember(id, tags, content=content, kind=kind, owner=owner, metadata=metadata, ttl_seconds=ttl_seconds)
        )

    def recall(
        self,
        query: str = "",
        *,
        kinds: Sequence[MemoryKind] = (),
        tags: Sequence[str] = (),
        owner: str | None = None,
        limit: int = 5,
    ) -> Recalled:
        """Search memories. The answer's `items` are the best first."""
        return self._transport.send(_recall(kinds, tags, query=query, owner=owner, limit=limit))

    def get(self, id: str) -> Memory:
        """Fetch a memory."""
        return self._transport.send(ApiCall("GET", path("memories", id), Memory))

    def delete(self, id: str, *, purge: bool = False) -> None:
        """Delete a memory. With `purge`, delete it from the snapshots that people took too."""
        self._transport.send(ApiCall("DELETE", path("memories", id), RootModel[None], {"purge": purge}))

    def list(
        self,
        *,
        kind: MemoryKind | None = None,
        tags: Sequence[str] = (),
        owner: str | None = None,
        run: str | None = None,
    ) -> Iterator[Memory]:
        """List memories, the last written first."""
        return self._transport.pages(_list(tags, kind=kind, owner=owner, run=run))
