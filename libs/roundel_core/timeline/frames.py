"""Each event as a frame. A frame depends on its event alone, so any page of a timeline costs the same."""

from collections.abc import Callable
from typing import Any

from roundel_contracts.base import Json
from roundel_contracts.events import Event, UnknownEvent
from roundel_contracts.events import run as e
from roundel_contracts.masking import mask
from roundel_contracts.records import Record
from roundel_contracts.values import shorten
from roundel_contracts.views import Frame

Telling = dict[str, Json]

_PAST = {"approve": "approved", "reject": "rejected", "modify": "modified", "abort": "aborted"}


def frame_of(record: Record) -> Frame:
    """An event that cannot be read still has its place in the timeline."""
    try:
        return frame(record.event())
    except (ValueError, UnknownEvent):
        where = {"seq": record.seq, "at": record.time, "type": record.type, "actor": record.actor}
        return Frame.model_validate({**where, "step": record.step or None, "summary": "This event cannot be read"})


def frame(event: Event) -> Frame:
    data = event.data
    told = _TELLINGS[data.TYPE](data)
    for side in ("input", "output"):
        if side in told:
            told[side] = mask(told[side])
    return Frame(seq=event.seq, at=event.time, type=data.TYPE, step=event.step or None, actor=event.actor, **told)


def _step_started(data: e.StepStarted) -> Telling:
    what = "Review" if data.kind == "review" else f"{data.kind.capitalize()} {data.name}"
    again = f", attempt {data.attempt}" if data.attempt > 1 else ""
    return {"summary": f"{what} started{again}", "input": data.input}


def _model_completed(data: e.ModelCompleted) -> Telling:
    message = data.message
    if not message.tool_calls:
        return {"summary": f"Model answered: {shorten(message.text, 100)}", "output": message.text}
    calls = [{"name": call.name, "arguments": call.arguments} for call in message.tool_calls]
    return {
        "summary": shorten(f"Model called {', '.join(call.name for call in message.tool_calls)}", 120),
        "why": message.text or None,
        "output": {"tool_calls": calls},
    }


def _tool_requested(data: e.ToolRequested) -> Telling:
    summary = f"Checking whether {data.tool} may run" if data.check_only else f"Calling {data.tool}"
    why = f"Approved in {data.approval.review}." if data.approval else None
    return {"summary": summary, "why": why, "input": data.arguments}


def _review_decided(data: e.ReviewDecided) -> Telling:
    who = ", ".join(vote.principal for vote in data.votes)
    what = _PAST.get(data.decision, "sent back for a retry")
    summary = f"Review expired, and counts as {what}" if data.expired else f"Review {what} by {who}"
    return {"summary": summary, "why": data.feedback, "output": data.value, "decision": data.decision}


_TELLINGS: dict[str, Callable[[Any], Telling]] = {
    "run.started": lambda d: {"summary": f"Run of {d.target} started", "input": d.input},
    "run.restored": lambda d: {"summary": "The database was restored; writes will ask first"},
    "run.succeeded": lambda d: {"summary": "Run succeeded", "output": d.output},
    "run.failed": lambda d: {"summary": f"Run failed ({d.error.code})", "why": d.error.message},
    "run.cancelled": lambda d: {"summary": "Run cancelled", "why": d.reason},
    "step.started": _step_started,
    "step.interrupted": lambda d: {"summary": "Step told to stop", "why": d.cause.message},
    "step.succeeded": lambda d: {"summary": "Step succeeded", "output": d.output},
    "step.failed": lambda d: {"summary": f"Step failed ({d.error.code})", "why": d.error.message},
    "step.cancelled": lambda d: {"summary": "Step cancelled"},
    "retry.scheduled": lambda d: {"summary": f"Attempt {d.attempt} scheduled", "why": d.error.message},
    "model.requested": lambda d: {"summary": f"Asking the model {d.model}"},
    "model.completed": _model_completed,
    "model.failed": lambda d: {"summary": f"Model failed ({d.error.code})", "why": d.error.message},
    "tool.requested": _tool_requested,
    "tool.held": lambda d: {"summary": f"{d.tool} waits for the calls before it"},
    "tool.completed": lambda d: {
        "summary": f"{d.tool} returned",
        "why": d.note,
        "output": d.excerpt or d.result,
    },
    "tool.failed": lambda d: {"summary": f"{d.tool} failed ({d.error.code})", "why": d.error.message},
    "review.requested": lambda d: {"summary": f"Review asked: {shorten(d.message, 200)}", "input": d.context},
    "review.decided": _review_decided,
    "review.withdrawn": lambda d: {"summary": "Review withdrawn", "why": d.reason},
    "handoff.created": lambda d: {"summary": d.summary, "why": d.reason, "input": dict(d.packet)},
    "handoff.accepted": lambda d: {"summary": "Handoff accepted"},
    "handoff.rejected": lambda d: {"summary": "Handoff rejected", "why": d.reason},
    "handoff.started": lambda d: {"summary": "Handoff under way"},
    "handoff.blocked": lambda d: {"summary": "Handoff blocked", "why": "It waits for a person."},
    "handoff.retry_requested": lambda d: {"summary": "Handoff to be tried again"},
    "handoff.completed": lambda d: {"summary": "Handoff completed" + ("" if d.success else " with a failure")},
    "handoff.cancelled": lambda d: {"summary": "Handoff cancelled"},
}
