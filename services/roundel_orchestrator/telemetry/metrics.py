"""Counts what runs commit. A label is one of a few words, or a name from the operator's own files."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from prometheus_client import REGISTRY, Histogram
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from roundel_contracts.events import PAYLOADS, Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.events.compensations import CompensationCompleted, CompensationFailed
from roundel_core.kernel.progress import ENDINGS
from roundel_core.kernel.run import RunState
from roundel_orchestrator.runs.cache import CachedRun

_CALL_BUCKETS = (0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
_RUN_BUCKETS = (0.1, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 86400)


class _LoopCounter(Collector):
    """A counter by labels. Only the event loop adds to it, which spares each addition the library's lock and checks."""

    def __init__(self, name: str, meaning: str, labels: Sequence[str] = ()) -> None:
        self._family = partial(CounterMetricFamily, name, meaning, labels=labels)
        self.of: defaultdict[tuple[str, ...], float] = defaultdict(float, {} if labels else {(): 0})
        REGISTRY.register(self)

    def collect(self) -> list[CounterMetricFamily]:
        family = self._family()
        for labels, count in self.of.items():
            family.add_metric(labels, count)
        return [family]


_STARTED = _LoopCounter("roundel_runs_started", "Runs that began")
_ENDED = _LoopCounter("roundel_runs_ended", "Runs that ended", ["status"])
_RUN_SECONDS = Histogram("roundel_run_seconds", "From a run's start to its end, waits included", buckets=_RUN_BUCKETS)
_STEPS = _LoopCounter("roundel_steps_ended", "Steps that ended", ["kind", "status"])
_STEP_SECONDS = Histogram("roundel_step_seconds", "From a step's start to its end", ["kind"], buckets=_RUN_BUCKETS)
_MODEL_CALLS = _LoopCounter("roundel_model_calls", "Model calls that ended", ["model", "outcome"])
_MODEL_SECONDS = Histogram(
    "roundel_model_seconds", "From a model's request to its outcome", ["model"], buckets=_CALL_BUCKETS
)
_TOKENS = _LoopCounter("roundel_model_tokens", "Tokens; the cached are among the input", ["model", "type"])
_COST = _LoopCounter("roundel_model_cost_usd", "What priced calls cost", ["model"])
_TOOL_CALLS = _LoopCounter("roundel_tool_calls", "Tool calls that ended", ["tool", "outcome"])
_TOOL_SECONDS = Histogram(
    "roundel_tool_seconds", "From a tool's request to its outcome", ["tool"], buckets=_CALL_BUCKETS
)
_STAGES = _LoopCounter("roundel_tool_stages", "Stages of the tool pipeline that did not end well", ["stage", "status"])
_STAGE_SECONDS = _LoopCounter("roundel_tool_stage_seconds", "Time in each stage of the tool pipeline", ["stage"])
_RETRIES = _LoopCounter(
    "roundel_retries", "Retries of a model's call or of a step, and work that was sent back", ["of"]
)
_COMPRESSIONS = _LoopCounter("roundel_compressions", "Conversations that were compressed", ["method"])
_COMPENSATIONS = _LoopCounter("roundel_compensations", "Attempts to undo a write", ["outcome"])
_REVIEWS = _LoopCounter("roundel_reviews_requested", "Questions that were put to people", ["kind"])


@cache
def _series(metric: Histogram, *labels: str) -> Histogram:
    """Return a histogram's series, cached because looking it up by its labels costs more than adding to it."""
    return metric.labels(*labels)


for _status in ENDINGS.values():  # So that a rule on an increase sees the first one.
    _ENDED.of[(_status,)] = 0
_REVIEWS.of[("unknown_outcome",)] = _COMPENSATIONS.of[("failed",)] = _COMPENSATIONS.of[("given_up",)] = 0


class RunMetrics:
    """Updates the metrics from each commit's events."""

    def on_commit(self, cached: CachedRun, run: RunState, events: list[Event]) -> None:
        for event in events:
            if count := _COUNTERS.get(type(event.data)):
                count(cached, run, event, event.data)

    def on_load(self, cached: CachedRun, run: RunState) -> None:
        """Do nothing: each event was counted where it was committed."""


def _run_started(cached: CachedRun, run: RunState, event: Event, data: Payload) -> None:
    _STARTED.of[()] += 1


def _compressed(cached: CachedRun, run: RunState, event: Event, data: e.ContextCompressed) -> None:
    _COMPRESSIONS.of[(data.method,)] += 1


def _run_ended(cached: CachedRun, run: RunState, event: Event, data: e.RunEnded) -> None:
    _ENDED.of[(ENDINGS[data.TYPE],)] += 1
    _RUN_SECONDS.observe((event.time - run.created_at).total_seconds())


def _step_ended(cached: CachedRun, run: RunState, event: Event, data: Payload) -> None:
    step = run.steps[event.step]
    _STEPS.of[step.kind, data.TYPE.removeprefix("step.")] += 1
    _series(_STEP_SECONDS, step.kind).observe(run.seconds_of(step, event.time))


def _requested(cached: CachedRun, run: RunState, event: Event, data: Payload) -> None:
    cached.requested_at[event.seq] = event.time


def _model_answered(cached: CachedRun, run: RunState, event: Event, data: e.ModelOutcome) -> None:
    model, used = data.model, data.usage
    _MODEL_CALLS.of[model, "failed" if isinstance(data, e.ModelFailed) else "completed"] += 1
    if began := cached.requested_at.pop(data.request_seq, None):
        _series(_MODEL_SECONDS, model).observe((event.time - began).total_seconds())
    for type, tokens in (("input", used.input_tokens), ("output", used.output_tokens), ("cached", used.cached_tokens)):
        if tokens > 0:
            _TOKENS.of[model, type] += tokens
    if used.cost_usd and used.cost_usd > 0:
        _COST.of[(model,)] += used.cost_usd


def _deferred(
    cached: CachedRun, run: RunState, event: Event, data: e.ToolHeld | e.ToolAdmitted | e.ReviewOpened
) -> None:
    cached.requested_at.pop(data.request_seq or 0, None)
    if isinstance(data, e.ReviewRequested):
        _REVIEWS.of[(data.kind,)] += 1
        if data.kind == "on_failure" and run.steps[event.step].directives.compensates:
            _COMPENSATIONS.of[("failed",)] += 1
        _count_stages(data)


def _compensation_ended(cached: CachedRun, run: RunState, event: Event, data: Payload) -> None:
    _COMPENSATIONS.of[("given_up" if isinstance(data, CompensationFailed) else "completed",)] += 1


def _count_stages(data: e.ToolOutcome | e.ReviewOpened) -> None:
    for stage in data.stages:
        if stage["status"] != "ok":
            _STAGES.of[stage["stage"], stage["status"]] += 1
        if stage["duration_ms"] > 0:
            _STAGE_SECONDS.of[(stage["stage"],)] += stage["duration_ms"] / 1000


def _retry_scheduled(cached: CachedRun, run: RunState, event: Event, data: e.RetryScheduled) -> None:
    _RETRIES.of[("model" if data.model else "review" if data.review else "step",)] += 1


def _tool_answered(cached: CachedRun, run: RunState, event: Event, data: e.ToolOutcome) -> None:
    spec = run.tool_of(run.steps[event.step], data.tool)
    tool = "unknown" if spec is None else "plugin" if spec.plugin else data.tool
    outcome = "failed" if isinstance(data, e.ToolFailed) else "completed"
    _TOOL_CALLS.of[tool, "adopted" if data.adopted else outcome] += 1
    if began := cached.requested_at.pop(data.request_seq or 0, None):
        _series(_TOOL_SECONDS, tool).observe((event.time - began).total_seconds())
    _count_stages(data)


_BY_FAMILY: dict[type[Payload], Callable[[CachedRun, RunState, Event, Any], object]] = {
    e.RunStarted: _run_started,
    e.RunEnded: _run_ended,
    **dict.fromkeys((e.StepSucceeded, e.StepFailed, e.StepSkipped, e.StepCancelled), _step_ended),
    **dict.fromkeys((e.ModelRequested, e.ToolRequested), _requested),
    e.ModelOutcome: _model_answered,
    e.ToolOutcome: _tool_answered,
    **dict.fromkeys((e.ToolHeld, e.ToolAdmitted, e.ReviewOpened), _deferred),
    e.RetryScheduled: _retry_scheduled,
    e.ContextCompressed: _compressed,
    **dict.fromkeys((CompensationCompleted, CompensationFailed), _compensation_ended),
}
_COUNTERS = {it: count for family, count in _BY_FAMILY.items() for it in PAYLOADS.values() if issubclass(it, family)}
