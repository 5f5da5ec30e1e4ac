"""The memory service's metrics."""

from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any

from prometheus_client import Counter, Histogram

from roundel_bus.responder import Handlers
from roundel_contracts.base import Contract
from roundel_contracts.problems import Refused

_SECONDS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120)

_REQUESTS = Counter("roundel_memory_requests", "Requests that the memory service answered", ["request", "outcome"])
_REQUEST_SECONDS = Histogram("roundel_memory_seconds", "From a request to its answer", ["request"], buckets=_SECONDS)
DOCUMENTS = Counter("roundel_memory_documents", "Documents that were given to it, by what became of them", ["status"])
EMBEDDING_SECONDS = Histogram("roundel_embedding_seconds", "Of one call of the embedder", buckets=_SECONDS)
GRAPH_SOURCES = Counter("roundel_graph_sources", "Documents and runs that were read into the graph", ["by"])


def measured(handlers: Handlers) -> Handlers:
    return {request: _measured(request.NAME.removeprefix("memory."), it) for request, it in handlers.items()}


def _measured(name: str, handler: Callable[[Any], Awaitable[Contract]]) -> Callable[[Any], Awaitable[Contract]]:
    async def handle(request: object) -> Contract:
        began, outcome = monotonic(), "failed"
        try:
            reply = await handler(request)
            outcome = "ok"
            return reply
        except Refused as refused:
            outcome = "failed" if refused.status >= 500 or refused.code == "not_set_up" else "refused"
            raise
        finally:
            _REQUESTS.labels(name, outcome).inc()
            _REQUEST_SECONDS.labels(name).observe(monotonic() - began)

    return handle
