"""Sends spans by OTLP over HTTP, as the standard `OTEL_*` variables say."""

import os
import re
from importlib.metadata import version
from threading import Thread

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator

from roundel_contracts.base import Instant
from roundel_service import tracing
from roundel_service.settings import BadSettings
from roundel_service.spans import Span

_FLUSH_SECONDS = 3


class _PresetIds(IdGenerator):
    """Makes OpenTelemetry use the ids that Roundel chose for the span being sent."""

    traceparent = ""

    def generate_trace_id(self) -> int:
        return int(self.traceparent[3:35], 16)

    def generate_span_id(self) -> int:
        return int(self.traceparent[36:52], 16)


class Exporter:
    """Sends spans from a thread, through a bounded queue, so that a slow or absent collector never delays a run."""

    def __init__(self, service: str, instance: str) -> None:
        protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
        if protocol not in (None, "", "http/protobuf"):
            raise BadSettings("OTEL_EXPORTER_OTLP_PROTOCOL: Roundel sends http/protobuf, usually to port 4318.")
        for name in ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"):
            if (url := os.environ.get(name)) and not re.match(r"https?://[^/\s]", url):
                raise BadSettings(f"{name}: give a URL, such as http://collector:4318.")
        about = {"service.namespace": "roundel", "service.instance.id": instance, "service.version": version("roundel")}
        about["service.name"] = os.environ.get("OTEL_SERVICE_NAME") or f"roundel-{service}"
        self._ids = _PresetIds()
        try:
            resource = Resource.create(about)
            self._provider = TracerProvider(resource=resource, id_generator=self._ids, shutdown_on_exit=False)
            self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        except ValueError as error:
            raise BadSettings(f"An OTEL_* variable is malformed: {error}") from None
        self._tracer = self._provider.get_tracer("roundel")

    def send(self, span: Span) -> None:
        self._ids.traceparent = span.traceparent
        parent = _context(span.parent) or trace.INVALID_SPAN_CONTEXT
        attributes = span.attributes | {"error.type": span.error}
        made = self._tracer.start_span(
            span.name,
            trace.set_span_in_context(trace.NonRecordingSpan(parent)),
            trace.SpanKind[span.kind],
            {name: value for name, value in attributes.items() if value is not None},
            [trace.Link(linked)] if (linked := _context(span.link)) else [],
            _nanoseconds(span.began),
        )
        if span.error:
            made.set_status(trace.StatusCode.ERROR, span.error)
        made.end(_nanoseconds(span.ended) if span.ended else None)

    def flush(self) -> None:
        """Flush in a daemon thread with a timeout, since the exporter keeps retrying an absent collector."""
        flushing = Thread(target=self._provider.force_flush, daemon=True)
        flushing.start()
        flushing.join(_FLUSH_SECONDS)


def _context(traceparent: str | None) -> trace.SpanContext | None:
    if not traceparent or not tracing.is_traceparent(traceparent):
        return None
    _, trace_id, span_id, flags = (int(part, 16) for part in traceparent.split("-"))
    return trace.SpanContext(trace_id, span_id, is_remote=True, trace_flags=trace.TraceFlags(flags))


def _nanoseconds(instant: Instant) -> int:
    return round(instant.timestamp() * 1e6) * 1000
