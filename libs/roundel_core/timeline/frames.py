"""Describes each event as a frame. A frame depends on its event alone, so any page of a timeline costs the same.

This works on plain JSON. Going through the models of events and of `Frame` took three times as long.
"""

from collections.abc import Callable

from roundel_contracts.base import Instant, Json
from roundel_contracts.concurrency import RunQueue
from roundel_contracts.definitions import PYTHON
from roundel_contracts.events import UnknownEvent, upcast
from roundel_values import digits
from roundel_values.json_values import shorten
from roundel_values.masking import mask

FrameFields = dict[str, Json]

UNREADABLE = "This event cannot be read"
ERASED = "Erased"

_ADOPTED = "This is the outcome of the same call, made before, or the result that the fork was given."
_JUDGED = "is checked for repeats"
_BILLED = ("model.completed", "model.failed")
_PAST = {"approve": "approved", "reject": "rejected", "modify": "modified", "abort": "aborted"}


def frame(
    seq: int, at: Instant | str, type: str, version: int, step: str | None, actor: str, payload: bytes | None
) -> FrameFields:
    """Return an event as the fields of a `Frame`. A damaged event, or one from a later Roundel, still gets a frame."""
    try:
        data = upcast(type, version, digits.decode(payload)) if payload else {}
        told = _DESCRIBERS[type](data) if payload else {"summary": ERASED}
        usage = data["usage"] if payload and type in _BILLED else None
    except (ValueError, LookupError, TypeError, UnknownEvent):
        told, usage = {"summary": UNREADABLE}, None
    return {
        "seq": seq,
        "at": at,
        "type": type,
        "step": step or None,
        "actor": actor,
        "summary": told["summary"],
        "why": mask(told["why"]) if "why" in told else None,
        "input": mask(told["input"]) if "input" in told else None,
        "output": mask(told["output"]) if "output" in told else None,
        "decision": told.get("decision"),
        "usage": usage,
    }


def _step_started(data: Json) -> FrameFields:
    what = data["kind"].capitalize() + ("" if data["kind"] in ("review", "sleep", "wait") else f" {data['name']}")
    again = f", attempt {data['attempt']}" if data["attempt"] > 1 else ""
    return {"summary": f"{what} started{again}", "input": data["input"]}


def _run_paused(data: Json) -> FrameFields:
    cause = data.get("mistake", {}).get("cause")
    return {"summary": f"Run paused ({cause['code']})", "why": cause["message"]} if cause else {"summary": "Run paused"}


def _retry_scheduled(data: Json) -> FrameFields:
    at = f" at the model {data['model']}" if "model" in data else ""
    return {"summary": f"Attempt {data['attempt']}{at} scheduled", "why": data["error"]["message"]}


def _model_requested(data: Json) -> FrameFields:
    purpose = " for a summary" if "summary_bytes" in data else " for other wordings" if "rewrites" in data else ""
    summary = f"Asking the model {data['model']}{purpose}"
    if "instead_of" not in data:
        return {"summary": summary}
    return {"summary": f"{summary}, as a fallback", "why": f"{data['instead_of']} failed, or its breaker is open."}


def _model_failed(data: Json) -> FrameFields:
    told = {"summary": f"Model {data['model']} failed ({data['error']['code']})", "why": data["error"]["message"]}
    if "partial" not in data:
        return told
    output = {"partial": True, "text": data["partial"]}
    return {**told, "summary": f"{told['summary']} after a partial answer", "output": output}


def _context_compressed(data: Json) -> FrameFields:
    counts = [f"{data[f'{what}_before']} to {data[f'{what}_after']} {what}" for what in ("messages", "tokens")]
    return {
        "summary": f"Context compressed ({data['method']}) from {' and '.join(counts)}",
        "why": "The conversation had nearly filled the model's window.",
        "output": {key: data[key] for key in ("summary", "topics", "ratio")},
    }


def _model_completed(data: Json) -> FrameFields:
    text, calls = data["message"]["text"], data["message"]["tool_calls"]
    if not calls:
        return {"summary": f"Model answered: {shorten(mask(text), 100)}", "output": text}
    summary = shorten(f"Model called {', '.join([call['name'] for call in calls])}", 120)
    return {"summary": summary, "why": text or None, "output": {"tool_calls": calls}}


def _tool_requested(data: Json) -> FrameFields:
    summary = f"Checking whether {data['tool']} may run" if data.get("check_only") else f"Calling {data['tool']}"
    why = f"Approved in {data['approval']['review']}." if "approval" in data else None
    why = f"A person is asked, because of a call in {data['earlier']['step']}." if "earlier" in data else why
    return {"summary": summary, "why": why, "input": data["arguments"]}


def _granted(stages: list[Json]) -> str | None:
    return f"Allowed by {stages[2]['grant']}." if len(stages) > 2 and "grant" in stages[2] else None


def _question(data: Json) -> str:
    return shorten(mask(data["message"]), 200)


def _review_decided(data: Json) -> FrameFields:
    votes = data["votes"][-1:] if data["decision"] in ("reject", "abort") else data["votes"]
    who = ", ".join(vote["principal"] + (f" via {vote['via']}" if vote["via"] else "") for vote in votes)
    what = _PAST.get(data["decision"], "sent back for a retry")
    summary = f"Review expired, and counts as {what}" if data["expired"] else f"Review {what} by {who}"
    return {"summary": summary, "why": data["feedback"], "output": data["value"], "decision": data["decision"]}


_DESCRIBERS: dict[str, Callable[[Json], FrameFields]] = {
    "run.started": lambda d: {"summary": f"Run of {d['target']} started", "input": d["input"]},
    "run.forked": lambda d: {"summary": f"Forked from {d['parent']} at event {d['at']}"},
    "run.restored": lambda d: {"summary": "The database was restored; writes will ask first"},
    "run.queued": lambda d: {"summary": "Run queued for a slot", "why": RunQueue.model_validate(d).rule},
    "run.admitted": lambda d: {"summary": "Run got its slot"},
    "run.paused": _run_paused,
    "run.pinned": lambda d: {
        "summary": shorten(f"Pinned {', '.join([*d.get('definitions', ()), *d.get('tools', ())])}", 120)
    },
    "run.resumed": lambda d: {"summary": "Run resumed"},
    "run.succeeded": lambda d: {"summary": "Run succeeded", "output": d["output"]},
    "run.failed": lambda d: {"summary": f"Run failed ({d['error']['code']})", "why": d["error"]["message"]},
    "run.cancelled": lambda d: {"summary": "Run cancelled", "why": d["reason"]},
    "step.started": _step_started,
    "step.interrupted": lambda d: {"summary": "Step told to stop", "why": d["cause"]["message"]},
    "step.succeeded": lambda d: {"summary": "Step succeeded", "output": d["output"]},
    "step.failed": lambda d: {"summary": f"Step failed ({d['error']['code']})", "why": d["error"]["message"]},
    "step.skipped": lambda d: {"summary": "Step skipped", "why": d["reason"]},
    "step.cancelled": lambda d: {"summary": "Step cancelled"},
    "retry.scheduled": _retry_scheduled,
    "gate.evaluated": lambda d: {
        "summary": f"Gate {d['name']} {'passed' if d['passed'] else 'failed'}{'' if d['required'] else ' (advisory)'}",
        "why": f"{d['metric']} is {'missing' if d['value'] is None else d['value']}.",
        "input": {key: d[key] for key in ("min", "max")},
    },
    "plan.created": lambda d: {"summary": f"Plan {d['version']} has {len(d['steps'])} steps", "output": d["steps"]},
    "strategy.requested": lambda d: {
        "summary": "Running the workflow's code" if d["strategy"] == PYTHON else f"Asking the strategy {d['strategy']}"
    },
    "strategy.answered": lambda d: {"summary": "The code answered"},
    "budget.held": lambda d: {"summary": f"Waiting for the budget of {d['budget'] or 'the run'}", "why": d["reason"]},
    "model.requested": _model_requested,
    "model.completed": _model_completed,
    "model.failed": _model_failed,
    "context.compressed": _context_compressed,
    "reminder.issued": lambda d: {"summary": f"Reminder ({d['rule']}, {d['severity']})", "why": d["text"]},
    "message.received": lambda d: {"summary": f"Message received, priority {d['priority']}", "input": d["content"]},
    "message.delivered": lambda d: {"summary": "Message delivered"},
    "message.refused": lambda d: {"summary": "Message refused", "why": d["reason"]},
    "message.withdrawn": lambda d: {"summary": "Message withdrawn"},
    "tool.requested": _tool_requested,
    "tool.held": lambda d: {
        "summary": f"{d['tool']} {_JUDGED if d.keys() & {'identity', 'spellings'} else 'waits for the calls before it'}"
    },
    "tool.admitted": lambda d: {"summary": f"{d['tool']} may run"},
    "tool.completed": lambda d: {
        "summary": f"{d['tool']} {'did not run' if 'adopted' in d else 'returned'}",
        "why": _ADOPTED if "adopted" in d else d.get("note") or _granted(d["stages"]),
        "output": d.get("excerpt") or d["result"],
    },
    "tool.failed": lambda d: {
        "summary": f"{d['tool']} {'did not run' if 'adopted' in d else 'failed'} ({d['error']['code']})",
        "why": d["error"]["message"],
    },
    "memory.requested": lambda d: {"summary": "Searching memory", "input": [d["query"], *d.get("rewrites", ())]},
    "memory.completed": lambda d: {
        "summary": f"Memory gave {len(d['passages'])} passage{'s' * (len(d['passages']) != 1)}",
        "why": d.get("note"),
        "output": d["passages"],
    },
    "memory.failed": lambda d: {"summary": f"Memory failed ({d['error']['code']})", "why": d["error"]["message"]},
    "compensation.started": lambda d: {"summary": f"Undoing {d['tool']} of {d['of_step']}"},
    "compensation.completed": lambda d: {"summary": f"{d['tool']} of {d['of_step']} is undone"},
    "compensation.failed": lambda d: {"summary": f"{d['tool']} was not undone", "why": d["error"]["message"]},
    "timer.started": lambda d: {"summary": f"Sleeping until {d['due']}"},
    "timer.fired": lambda d: {"summary": "Timer fired"},
    "timer.cancelled": lambda d: {"summary": "Timer cancelled", "why": d["reason"]},
    "signal.awaited": lambda d: {"summary": f"Waiting for the signal {d['name']}", "input": d},
    "signal.received": lambda d: {"summary": f"Signal {d['name']} received from {d['sent_by']}", "output": d["data"]},
    "signal.cancelled": lambda d: {"summary": "No longer waiting for the signal", "why": d["reason"]},
    "review.requested": lambda d: {"summary": f"Review asked: {_question(d)}", "input": d["context"]},
    "review.queued": lambda d: {"summary": f"Review queued: {_question(d)}"},
    "review.decided": _review_decided,
    "review.withdrawn": lambda d: {"summary": "Review withdrawn", "why": d["reason"]},
    "handoff.created": lambda d: {"summary": d["summary"], "why": d["reason"], "input": d["packet"]},
    "handoff.accepted": lambda d: {"summary": "Handoff accepted"},
    "handoff.rejected": lambda d: {"summary": "Handoff rejected", "why": d["reason"]},
    "handoff.started": lambda d: {"summary": "Handoff under way"},
    "handoff.blocked": lambda d: {"summary": "Handoff blocked", "why": "It waits for a person."},
    "handoff.retry_requested": lambda d: {"summary": "Handoff to be tried again"},
    "handoff.completed": lambda d: {"summary": "Handoff completed" + ("" if d["success"] else " with a failure")},
    "handoff.cancelled": lambda d: {"summary": "Handoff cancelled"},
}
_DESCRIBERS |= {f"plugin.{verb}": _DESCRIBERS[f"tool.{verb}"] for verb in ("requested", "completed", "failed")}
