"""Spans. One is sent when it has ended, under an id that is chosen here, so a run that waits holds none open.

Until `export_to` is called, all of this does nothing, and OpenTelemetry is not even imported.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, TypeAlias

from roundel_contracts.base import Instant, Json
from roundel_contracts.problems import Refused
from roundel_service import tracing

Attributes: TypeAlias = dict[str, str | int | float | bool | None]


@dataclass(slots=True)
class Span:
    name: str
    traceparent: str
    """Its own."""
    parent: str | None
    began: Instant
    ended: Instant | None = None
    """By default, when it is sent."""
    attributes: Attributes = field(default_factory=dict)
    """Those that are None are left out."""
    kind: Literal["INTERNAL", "SERVER", "CLIENT", "CONSUMER"] = "INTERNAL"
    error: str | None = None
    """A code. A message could hold content."""
    link: str | None = None


class _Outlet:
    send: Callable[[Span], None] | None = None
    scrub: Callable[[Json], Json] | None = None


def export_to(send: Callable[[Span], None], scrub: Callable[[Json], Json] | None) -> None:
    """Only with `scrub`, which takes secrets out, do spans hold content."""
    _Outlet.send, _Outlet.scrub = send, scrub


def enabled() -> bool:
    return _Outlet.send is not None


def content_enabled() -> bool:
    return _Outlet.scrub is not None


def scrubbed(content: Json) -> Json:
    assert _Outlet.scrub
    return _Outlet.scrub(content)


def send(span: Span) -> None:
    if _Outlet.send and span.traceparent:
        _Outlet.send(span)


def send_instant(name: str, traceparent: str, parent: str | None = None) -> None:
    """A span of no length, for what starts a run with no request."""
    send(Span(name, traceparent, parent, datetime.now(UTC)))


@contextmanager
def start_span(name: str, parent: str) -> Iterator[Span]:
    """What the block asks of other services is inside the span."""
    span = Span(name, tracing.new_traceparent(parent), parent, datetime.now(UTC))
    try:
        with tracing.use_span(span.traceparent):
            yield span
    except Exception as error:
        span.error = error.code if isinstance(error, Refused) else type(error).__name__
        raise
    finally:
        send(span)


class BusTracer:
    """Takes the current span along with a request, and makes one for answering it."""

    def outgoing(self) -> str:
        return tracing.current() if _Outlet.send else ""

    def incoming(self, request: str, traceparent: str) -> AbstractContextManager[object]:
        return self._answering(request, traceparent) if _Outlet.send and traceparent else nullcontext()

    @contextmanager
    def _answering(self, request: str, traceparent: str) -> Iterator[None]:
        with start_span(f"process {request}", traceparent) as span:
            span.kind = "SERVER"
            span.attributes = {
                "messaging.system": "nats",
                "messaging.operation.name": "process",
                "messaging.operation.type": "process",
                "messaging.destination.template": request,
            }
            yield
