"""A run's status, timers and usage: small enough to store for every run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import add
from typing import Any

from roundel_contracts.base import Instant
from roundel_contracts.conversation import Spent, TotalUsage
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.events.forks import RunForked
from roundel_contracts.events.waits import SignalAwaited, SignalCancelled, SignalReceived, TimerStarted
from roundel_contracts.views import RunStatus

_TALLIED = ("calls", "input_tokens", "output_tokens", "cached_tokens", "cost_usd", "unpriced")
_NOTHING = [0] * len(_TALLIED)


@dataclass(slots=True)
class RunProgress:
    seq: int = 0
    begun: bool = False
    """False while the run waits for its turn in a thread."""
    queued_at: Instant | None = None
    """When the run began to wait for a `concurrency_limit` slot or, as a retry, for its thread."""
    paused: bool = False
    stuck_on: str = ""
    """The version of the workflow code whose error paused the run."""
    ended: RunStatus | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
    requests: set[int] = field(default_factory=set)
    """The requests that have no answer yet, by `seq`."""
    reviews: set[str] = field(default_factory=set)
    retries: dict[str, Instant] = field(default_factory=dict)
    deadlines: dict[str, Instant] = field(default_factory=dict)
    timers: dict[str, Instant] = field(default_factory=dict)
    """When each sleeping step is due."""
    signals: set[int] = field(default_factory=set)
    """The waits for a signal, by `seq`."""
    tallies: dict[str, list[float]] = field(default_factory=dict)
    """Model usage by day and model, each as a list in the order of `_TALLIED`."""

    @property
    def status(self) -> RunStatus:
        if self.ended:
            return self.ended
        if self.queued_at or not self.begun:
            return "queued"
        if self.paused and not self.requests:
            return "paused"
        if self.requests or self.retries:
            return "running"
        return "waiting" if self.reviews else "sleeping" if self.timers or self.signals else "running"

    @property
    def usage(self) -> TotalUsage:
        cost = round(self.cost_usd, 10)
        return TotalUsage(input_tokens=self.input_tokens, output_tokens=self.output_tokens, cost_usd=cost)

    @property
    def totals(self) -> dict[str, Any]:
        """The usage fields of the run's final event."""
        spent = (
            Spent(day=key[:10], model=key[10:], **{name: round(n, 10) for name, n in zip(_TALLIED, tally, strict=True)})
            for key, tally in self.tallies.items()
        )
        return {"usage": self.usage, "spent": tuple(spent)}

    @property
    def wake_at(self) -> Instant | None:
        """When the next timer is due."""
        if self.ended or self.queued_at or not (self.retries or self.deadlines or self.timers):
            return None
        unless_paused = () if self.paused else (*self.retries.values(), *self.timers.values())
        return min((*unless_paused, *self.deadlines.values()), default=None)

    def track(self, event: Event) -> None:
        self.seq = event.seq
        if handler := _HANDLERS.get(event.data.TYPE):
            handler(self, event, event.data)

    def reset_for_fork(self, event: Event, forked: RunForked) -> None:
        """Start a fork with no usage and nothing open. Its timers keep the time that its parent's had left."""
        self.requests, self.reviews, self.tallies, self.begun, self.paused = set(), set(), {}, True, False
        self.input_tokens, self.output_tokens, self.cost_usd, self.signals, self.stuck_on = 0, 0, 0.0, set(), ""
        self.postpone(self.queued_at or forked.time, event.time)
        if forked.queued:
            self.begun, self.queued_at = False, event.time

    def postpone(self, since: Instant, until: Instant) -> None:
        """End the wait in a queue, and move all timers later by the time that the run stood still."""
        self.queued_at = None
        for timers in (self.retries, self.deadlines, self.timers):
            timers.update({step: due + (until - since) for step, due in timers.items()})

    def track_alone(self, event: Event) -> None:
        """Apply an event without a `RunState`, which would otherwise apply the events that a fork inherits."""
        if isinstance(event.data, RunForked):
            for each in event.data.inherited:
                self.track_alone(each.event())
            self.reset_for_fork(event, event.data)
        self.track(event)


def _requested(progress: RunProgress, event: Event, data: object) -> None:
    progress.requests.add(event.seq)
    progress.retries.pop(event.step, None)


def _held(progress: RunProgress, event: Event, data: object) -> None:
    progress.retries.pop(event.step, None)


def _started(progress: RunProgress, event: Event, data: e.RunStarted) -> None:
    progress.begun = data.previous is None


def _queued(progress: RunProgress, event: Event, data: object) -> None:
    progress.begun, progress.queued_at = True, progress.queued_at or event.time


def _admitted(progress: RunProgress, event: Event, data: object) -> None:
    progress.begun = True
    progress.postpone(progress.queued_at or event.time, event.time)


def _paused(progress: RunProgress, event: Event, data: object) -> None:
    progress.paused = isinstance(data, e.RunPaused)
    progress.stuck_on = data.mistake.code if isinstance(data, e.RunPaused) and data.mistake else ""


def _model_answered(progress: RunProgress, event: Event, data: e.ModelOutcome) -> None:
    progress.requests.discard(data.request_seq)
    used, key = data.usage, event.time.date().isoformat() + data.model
    read, written, cost = used.input_tokens, used.output_tokens, used.cost_usd
    progress.input_tokens += read
    progress.output_tokens += written
    progress.cost_usd += cost or 0.0
    amounts = 1, read, written, used.cached_tokens, cost or 0, cost is None and read + written > 0
    progress.tallies[key] = list(map(add, progress.tallies.get(key, _NOTHING), amounts))


def _tool_answered(progress: RunProgress, event: Event, data: e.ToolOutcome | e.ToolHeld | e.ToolAdmitted) -> None:
    progress.requests.discard(data.request_seq or 0)


def _review_opened(progress: RunProgress, event: Event, data: e.ReviewOpened) -> None:
    if data.kind in AFTER_WORK_KINDS:
        progress.deadlines.pop(event.step, None)
    progress.requests.discard(data.request_seq or 0)
    progress.reviews.add(data.id)


def _review_closed(progress: RunProgress, event: Event, data: e.ReviewDecided | e.ReviewWithdrawn) -> None:
    progress.reviews.discard(data.id)


def _timer_moved(progress: RunProgress, event: Event, data: object) -> None:
    if isinstance(data, TimerStarted):
        progress.timers[event.step] = data.due
    else:
        progress.timers.pop(event.step, None)


def _signal_moved(progress: RunProgress, event: Event, data: SignalAwaited | SignalReceived | SignalCancelled) -> None:
    if isinstance(data, SignalAwaited):
        progress.signals.add(event.seq)
    else:
        progress.signals.discard(data.request_seq)
        progress.deadlines.pop(event.step, None)  # In a paused run, the step ends only later.


def _timers_changed(progress: RunProgress, event: Event, data: object) -> None:
    progress.begun = True
    if isinstance(data, e.RetryScheduled) and data.members:
        return
    progress.retries.pop(event.step, None)
    progress.timers.pop(event.step, None)
    if not (isinstance(data, e.RetryScheduled) and data.model):  # That is a wait within an attempt.
        progress.deadlines.pop(event.step, None)
    if isinstance(data, e.RetryScheduled):
        progress.retries[event.step] = data.due
    elif isinstance(data, e.StepStarted) and data.deadline:
        progress.deadlines[event.step] = data.deadline
    elif isinstance(data, e.StepInterrupted):
        inside = f"{event.step}/"
        progress.deadlines = {k: due for k, due in progress.deadlines.items() if not k.startswith(inside)}


def _ended(progress: RunProgress, event: Event, data: e.RunEnded) -> None:
    progress.ended = ENDINGS[data.TYPE]
    progress.input_tokens, progress.output_tokens = data.usage.input_tokens, data.usage.output_tokens
    progress.cost_usd = data.usage.cost_usd


ENDINGS: dict[str, RunStatus] = {
    "run.succeeded": "succeeded",
    "run.failed": "failed",
    "run.cancelled": "cancelled",
}

AFTER_WORK_KINDS = ("after_result", "on_low_confidence", "on_failure")
"""The breakpoints that come after an attempt's work, when its timeout no longer runs."""

CALL_EVENTS = (
    "model.requested",
    "model.completed",
    "model.failed",
    "tool.requested",
    "tool.held",
    "tool.admitted",
    "tool.completed",
    "tool.failed",
)
"""The event types of model and tool calls. An ended run's progress and view do not depend on them."""

_HANDLERS: dict[str, Callable[[RunProgress, Event, Any], None]] = {
    **dict.fromkeys(("model.requested", "tool.requested"), _requested),
    **dict.fromkeys(("model.completed", "model.failed"), _model_answered),
    **dict.fromkeys(("tool.completed", "tool.failed", "tool.held", "tool.admitted"), _tool_answered),
    "run.started": _started,
    "run.queued": _queued,
    "run.admitted": _admitted,
    **dict.fromkeys(("strategy.requested", "memory.requested", "plugin.requested"), _requested),
    **dict.fromkeys(("strategy.answered", "memory.completed", "memory.failed"), _tool_answered),
    **dict.fromkeys(("plugin.completed", "plugin.failed"), _tool_answered),
    "budget.held": _held,
    **dict.fromkeys(("timer.started", "timer.fired", "timer.cancelled"), _timer_moved),
    **dict.fromkeys(("signal.awaited", "signal.received", "signal.cancelled"), _signal_moved),
    **dict.fromkeys(("run.paused", "run.resumed"), _paused),
    **dict.fromkeys(("review.requested", "review.queued"), _review_opened),
    **dict.fromkeys(("review.decided", "review.withdrawn"), _review_closed),
    **dict.fromkeys(("step.started", "step.interrupted", "retry.scheduled"), _timers_changed),
    **dict.fromkeys(("step.succeeded", "step.failed", "step.skipped", "step.cancelled"), _timers_changed),
    **dict.fromkeys(ENDINGS, _ended),
}
