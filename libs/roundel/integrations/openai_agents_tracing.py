"""Refuses unrecorded requests through the SDK's trace provider, which is told of every agent and request."""

from typing import Any, cast

from agents import AgentSpanData, GenerationSpanData, ResponseSpanData, SpanData
from agents.tracing import TraceProvider, get_trace_provider, set_trace_provider

from roundel.integrations import agent as steps
from roundel.workflows.instance import CURRENT


class _Guard:
    """A trace provider that behaves as the one it wraps, except in workflows and their agents' tools."""

    def __init__(self, provider: TraceProvider) -> None:
        self._provider = provider

    def __getattr__(self, name: str) -> Any:
        return getattr(self._provider, name)

    def create_trace(self, *args: Any, **options: Any) -> Any:
        """Disable traces in a workflow's code, since each replay would export them again."""
        options |= {"disabled": True} if CURRENT.get() else {}
        return self._provider.create_trace(*args, **options)

    def create_span(self, span_data: SpanData, *args: Any, **options: Any) -> Any:
        if isinstance(span_data, AgentSpanData) and steps.running_tool():
            steps.workflow()
        if isinstance(span_data, GenerationSpanData | ResponseSpanData):
            steps.refuse_unrecorded("A request of a `RunConfig`'s model, or of an agent that is not durable,")
        return self._provider.create_span(span_data, *args, **options)


def guard_runs() -> None:
    provider: object = get_trace_provider()
    if not isinstance(provider, _Guard):
        set_trace_provider(cast("TraceProvider", _Guard(get_trace_provider())))
