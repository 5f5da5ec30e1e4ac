"""A run as a reader sees it, at any point of its log."""

from collections.abc import Iterable, Iterator
from heapq import nsmallest
from operator import itemgetter

from roundel_contracts.base import Failure
from roundel_contracts.conversation import TotalUsage
from roundel_contracts.events.waits import SignalAwaited
from roundel_contracts.records import Record
from roundel_contracts.views import (
    HandoffView,
    RunSummary,
    RunView,
    StepStatus,
    StepView,
    SubagentStatus,
    SubagentView,
    Transition,
    Wait,
)
from roundel_core.agent.answers import confidence_of
from roundel_core.agent.conversation import History
from roundel_core.kernel.progress import ENDINGS, RunProgress
from roundel_core.kernel.run import Handoff, RunState, Step
from roundel_core.run import evolve, pack
from roundel_core.steps.handoffs import shown_status

_SUBAGENT_STATUS: dict[str, SubagentStatus] = {
    "succeeded": "completed",
    "failed": "failed",
    "skipped": "cancelled",
    "cancelled": "cancelled",
}


class RunReader:
    """Folds a run for reading. Past an event that cannot be folded it takes only the run's ending.

    The `CALL_EVENTS` of a run that has ended may be left out.
    """

    def __init__(self, id: str, history: History | None = None) -> None:
        self.run = RunState(id, history=history or History())
        self.broken_at: int | None = None

    def take(self, records: Iterable[Record]) -> None:
        for record in records:
            try:
                if not self.broken_at or record.type in ENDINGS:
                    evolve(self.run, event := record.event())
                    pack(self.run, event, len(record.payload or b""))
            except Exception:
                if record.seq == 1:
                    raise
                self.broken_at = self.broken_at or record.seq
            self.run.progress.seq = record.seq


def view(run: RunState) -> RunView:
    """Build a run's view, for serialising only: step inputs and review contexts in it may be `Packed`."""
    signals = ((run.effects[seq].step.path, run.awaited[seq]) for seq in listed_signals(run.progress))
    return RunView(
        id=run.id,
        target=run.start.target,
        thread=run.start.thread,
        metadata=run.start.metadata,
        started_by=run.started_by,
        status=run.progress.status,
        input=run.start.input,
        output=run.output,
        error=run.error,
        seq=run.progress.seq,
        usage=run.progress.usage,
        created_at=run.created_at,
        ended_at=run.ended_at,
        forked_from=run.start.forked_from,
        retry_of=run.start.retry_of,
        steps=tuple(_step(run, step) for step in run.steps.values()),
        handoffs=tuple(handoff_view(run, each) for each in run.handoffs.values()),
        reviews=tuple(review for id, review in run.reviews.data.items() if id not in run.never_asked),
        retries=tuple(run.retries),
        messages=tuple(run.messages.values()),
        subagents=tuple(_subagents(run)),
        sleeping_for=sleeping_for(run.progress, signals),
        queued_for=_queued_for(run),
        paused_for=None if run.ended else run.paused_for,
        compensated=tuple(run.ledger.undone.values()),
    )


def _queued_for(run: RunState) -> Failure | None:
    if run.progress.status != "queued":
        return None
    if run.progress.begun and run.start.queue:
        return Failure(code="concurrency_limit", message=f"{run.start.queue.rule} The run waits for its turn.")
    return Failure(code="thread_busy", message="The run waits for an earlier run of its thread to end.")


def erased_summary(first: Record, last: Record, target: str, usage: TotalUsage) -> RunSummary:
    return RunSummary(
        id=first.stream,
        target=target,
        metadata={},
        started_by=first.actor,
        status=ENDINGS[last.type],
        input=None,
        output=None,
        error=None,
        seq=last.seq,
        usage=usage,
        created_at=first.time,
        ended_at=last.time,
        erased=True,
    )


def _subagents(run: RunState) -> Iterator[SubagentView]:
    for step in run.steps.values():
        if step.depth:
            timed_out = step.error is not None and step.error.code == "timeout"
            status = "timeout" if timed_out else _SUBAGENT_STATUS.get(_status(run, step), "running")
            yield SubagentView(agent=step.name, parent=step.parent, step=step.path, status=status)
        for call in () if step.ended or run.ended else step.calls:
            if call.in_run and call.tool == "task" and not call.child and call.status != "done":
                agent = call.arguments.get("agent") if isinstance(call.arguments, dict) else None
                yield SubagentView(agent=str(agent), parent=step.path, step=None, status="pending")


def _status(run: RunState, step: Step) -> StepStatus:
    """Return a step's status. A queued fork holds its parent's open steps, and no event ends them if it ends there."""
    if step.ended or not run.progress.queued_at:
        return shown_status(run, step)
    return "cancelled" if run.ended else "waiting"


def _step(run: RunState, step: Step) -> StepView:
    status, ended_at, until = _status(run, step), step.ended_at, step.ended_at
    if status == "cancelled" and not step.ended:
        ended_at, until = run.ended_at, run.progress.queued_at
    return StepView(
        path=step.path,
        id=step.key,
        kind=step.kind,
        name=step.name,
        status=status,
        attempt=step.attempt.number,
        input=step.held_input,
        output=step.output,
        success=step.status == "succeeded" if ended_at else None,
        confidence=confidence_of(step.output),
        duration=run.seconds_of(step, until) if until else None,
        error=step.error,
        members=tuple(child.path for child in step.children.values()),
        started_at=step.started_at,
        ended_at=ended_at,
        source=step.directives.asked and step.directives.asked.where,
    )


def handoff_view(run: RunState, handoff: Handoff) -> HandoffView:
    history = tuple(Transition(status=status, at=at) for status, at in handoff.history)
    target = run.steps.get(handoff.created.target)
    if run.ended_at and run.progress.queued_at and target and not target.ended:
        history += (Transition(status="cancelled", at=run.ended_at),)
    return HandoffView(**dict(handoff.created), run=run.id, status=history[-1].status, history=history)


_MOST_OF_A_KIND = 5


def listed_signals(progress: RunProgress) -> list[int]:
    """The `seq` of each `signal.awaited` that `sleeping_for` is to be given, with its step."""
    return nsmallest(_MOST_OF_A_KIND, progress.signals) if progress.status == "sleeping" else []


def sleeping_for(progress: RunProgress, signals: Iterable[tuple[str, SignalAwaited]]) -> tuple[Wait, ...]:
    if progress.status != "sleeping":
        return ()
    timers = nsmallest(_MOST_OF_A_KIND, progress.timers.items(), key=itemgetter(1, 0))
    return (
        *(Wait(step=step, signal=awaited.name, key=awaited.key) for step, awaited in signals),
        *(Wait(step=step, due=due) for step, due in timers),
    )
