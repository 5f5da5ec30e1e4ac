"""The events that end a tool call."""

from roundel_contracts.base import Failure, Json
from roundel_contracts.conversation import Stage
from roundel_contracts.earlier_calls import EarlierCall
from roundel_contracts.events import run as e
from roundel_core.kernel.call import Call
from roundel_core.kernel.run import CANCELLED
from roundel_core.tool_calls import excerpt_of
from roundel_values.json_values import as_text


def completed(call: Call, result: Json, excerpt: str | None = None, stages: tuple[Stage, ...] = ()) -> e.ToolOutcome:
    return e.ToolCompleted(
        effect=call.effect,
        tool=call.tool,
        request_seq=call.request_seq,
        stages=stages or call.stages,
        note=_note(call),
        result=result,
        excerpt=excerpt,
    )


def supplied(call: Call, result: Json) -> e.ToolOutcome:
    """A result that no worker has formatted: a person's, a sub-agent's or the run's own."""
    return completed(call, result, excerpt_of(result))


def failed(call: Call, error: Failure, stages: tuple[Stage, ...] = ()) -> e.ToolOutcome:
    return e.ToolFailed(
        effect=call.effect,
        tool=call.tool,
        request_seq=call.request_seq,
        stages=stages or call.stages,
        note=_note(call),
        error=error,
    )


def taken_over(call: Call, earlier: EarlierCall, note: str | None = None) -> e.ToolOutcome:
    """The outcome of an earlier call, as that of one which does not run."""
    if earlier.outcome in ("completed", "given"):
        outcome = completed(call, earlier.result, earlier.excerpt)
    else:
        error = earlier.error if earlier.outcome == "failed" else None
        outcome = failed(call, error or unknown_outcome("It was not made again."))
    return outcome.model_copy(update={"adopted": earlier.effect, "note": note})


def stopped(cause: Failure) -> Failure:
    return Failure(code=CANCELLED, message=f"The call was stopped. {cause.message}")


def unknown_outcome(reason: str) -> Failure:
    return Failure(code="unknown_outcome", message=f"It is not known whether this call took effect. {reason}")


def _note(call: Call) -> str | None:
    if not call.modified or call.approval is None:
        return None
    return f"A reviewer changed the arguments of this call to {as_text(call.arguments)}."
