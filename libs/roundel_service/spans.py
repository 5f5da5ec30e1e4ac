"""Tracing spans. Each is sent once it has ended, under an id chosen here, so a waiting run holds none open.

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
    """The W3C trace context that identifies this span."""
    parent: str | None
    began: Instant
    ended: Instant | None = None
    """The end time. None means the moment at which the span is sent."""
    attributes: Attributes = field(default_factory=dict)
    """The span's attributes. Any whose value is None is left out."""
    kind: Literal["INTERNAL", "SERVER", "CLIENT", "CONSUMER"] = "INTERNAL"
    error: str | None = None
    """An error's code, and never its message, which could hold users' content."""
    link: str | None = None


class _Export:
    send: Callable[[Span], None] | None = None
    scrub: Callable[[Json], Json] | None = None


def export_to(send: Callable[[Span], None], scrub: Callable[[Json], Json] | None) -> None:
    """Turn tracing on. Spans hold content only if `scrub` is given, which removes secrets from it."""
    _Export.send, _Export.scrub = send, scrub


def enabled() -> bool:
    return _Export.send is not None


def content_enabled() -> bool:
    return _Export.scrub is not None


def scrubbed(content: Json) -> Json:
    assert _Export.scrub
    return _Export.scrub(content)


def send(span: Span) -> None:
    if _Export.send and span.traceparent:
        _Export.send(span)


def send_instant(name: str, traceparent: str, parent: str | None = None) -> None:
    """Send a span of no duration, as the root of a run that no request started."""
    send(Span(name, traceparent, parent, datetime.now(UTC)))


@contextmanager
def start_span(name: str, parent: str) -> Iterator[Span]:
    """Make a child span of `parent` the current one for the block, and send it afterwards."""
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
    """Propagates the current span with each NATS request, and opens a span for handling it."""

    def outgoing(self) -> str:
        return tracing.current() if _Export.send else ""

    def incoming(self, request: str, traceparent: str) -> AbstractContextManager[object]:
        return self._answering(request, traceparent) if _Export.send and traceparent else nullcontext()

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
