"""The spans of a run, its steps and its model calls, in OpenTelemetry's conventions for generative AI."""

from collections import OrderedDict

from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_core.effects.model import durable_prompt, prompt
from roundel_core.kernel.run import RunState, Step
from roundel_orchestrator.runs.cache import CachedRun
from roundel_service import genai, spans, tracing
from roundel_service.spans import Attributes, Span

_ENDS = (e.StepSucceeded, e.StepFailed, e.StepSkipped, e.StepCancelled)
_MAX_OPEN = 20_000


class RunSpans:
    """Sends a span when a run, a step or a model call ends."""

    def __init__(self) -> None:
        self._open: OrderedDict[tuple[str, int], Span] = OrderedDict()
        """The spans of the model calls that began here. A call that began elsewhere gets a span of zero length."""

    def on_commit(self, cached: CachedRun, run: RunState, events: list[Event]) -> None:
        for event in events:
            data = event.data
            if isinstance(data, e.ModelRequested):
                self._open[run.id, event.seq] = _model_span(cached, run, event, data.model)
                if len(self._open) > _MAX_OPEN:
                    self._open.popitem(last=False)
            elif isinstance(data, e.ModelOutcome):
                span = self._open.pop((run.id, data.request_seq), None) or _model_span(cached, run, event, data.model)
                span.attributes |= genai.model_outcome_attributes(data)
                span.ended, span.error = event.time, data.error.code if isinstance(data, e.ModelFailed) else None
                spans.send(span)
            elif isinstance(data, _ENDS):
                spans.send(_step_span(cached, run, run.steps[event.step], event))
            elif isinstance(data, e.RunEnded):
                spans.send(_run_span(cached, run, event))

    def on_load(self, cached: CachedRun, run: RunState) -> None:
        """Do nothing: a span is sent by the orchestrator that commits its end."""


def _id_attrs(cached: CachedRun, run: RunState, step: str | None = None) -> Attributes:
    return {"roundel.workspace": cached.workspace, "roundel.run": run.id, "roundel.step": step}


def _run_span(cached: CachedRun, run: RunState, event: Event) -> Span:
    own, used = tracing.step_traceparent(cached.trace, run.id), run.progress.usage
    attributes = {"roundel.status": run.progress.status, "roundel.cost_usd": used.cost_usd}
    span = Span(
        f"run {run.start.target}", own, cached.trace, run.created_at, event.time, _id_attrs(cached, run) | attributes
    )
    span.error = run.error.code if run.error else None
    return span


def _step_span(cached: CachedRun, run: RunState, step: Step, event: Event) -> Span:
    name, attributes = genai.step_span(step.kind, step.name, run.start.thread or run.id)
    strategy = step.team.strategy if step.team and not step.is_for_each else None
    attributes |= _id_attrs(cached, run, step.path) | {
        "roundel.attempts": step.attempt.number,
        "roundel.strategy": strategy,
    }
    own, parent = (tracing.step_traceparent(cached.trace, run.id, path) for path in (step.path, step.parent))
    span = Span(name, own, parent, max(step.started_at, run.created_at), event.time, attributes)
    span.attributes["roundel.status"] = event.data.TYPE.removeprefix("step.")
    span.error = event.data.error.code if isinstance(event.data, e.StepFailed) else None
    return span


def _model_span(cached: CachedRun, run: RunState, event: Event, model: str) -> Span:
    step = run.steps[event.step]
    request = step.model_call and step.model_call.request
    settings = step.agent.settings if step.agent else request.settings if request else None
    assert settings
    shown = spans.content_enabled() and isinstance(event.data, e.ModelRequested)
    asked = None if not shown else prompt(step) if step.agent else durable_prompt(run, step)
    name, attributes = genai.model_request_span(model, settings, run.start.thread or run.id, asked)
    parent = tracing.step_traceparent(cached.trace, run.id, step.path)
    attributes |= _id_attrs(cached, run, step.path)
    return Span(name, tracing.new_traceparent(parent), parent, event.time, attributes=attributes, kind="CLIENT")
