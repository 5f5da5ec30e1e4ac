"""The input that a commit came from, read back from its first events."""

from collections.abc import Sequence

from roundel_contracts.activations import WorkflowDecision
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.events.forks import RunForked
from roundel_contracts.events.memory import MemoryCompleted, MemoryFailed
from roundel_contracts.events.waits import SignalReceived
from roundel_contracts.reviews import Verdict
from roundel_contracts.tool_calls import Allowed, Answer, Errored, NeedsApproval, OutcomeUnknown, Returned
from roundel_contracts.views import NewMessage
from roundel_core.agent.conversation import History
from roundel_core.kernel import inputs
from roundel_core.kernel.run import CANCELLED

_BY_TIME = ("timeout", "budget_exceeded", "too_many_events", "too_many_members")


def input_behind(commit: Sequence[Event], start: e.RunStarted, history: History) -> inputs.Input:
    """A beginning is given `start` in the place of the recorded one."""
    first, second = commit[0], commit[1].data if len(commit) > 1 else None
    match data := first.data:
        case e.ModelFailed() if isinstance(second, e.RunPaused):
            return inputs.Answered(data.request_seq, inputs.Activated(WorkflowDecision(mistake=second.mistake)))
        case e.ModelCompleted() | e.ModelFailed():
            return inputs.Answered(data.request_seq, data)
        case e.ToolEvent() | e.ReviewOpened() if seq := getattr(data, "request_seq", None):
            return inputs.Answered(seq, _answer(data))
        case e.ReviewWithdrawn() if isinstance(second, e.ToolOutcome) and second.request_seq:
            return inputs.Answered(second.request_seq, _answer(second))
        case MemoryCompleted() | MemoryFailed() | SignalReceived():
            return inputs.Answered(data.request_seq, data)
        case e.RunStarted() if isinstance(second, RunForked):
            then = (it.data for it in commit[2:] if isinstance(it.data, e.RunRestored | e.MessageReceived))
            return inputs.Fork(start, second, first.actor, tuple(then))
        case e.RunStarted():
            return inputs.Start(start, first.actor, history if second else None)
        case e.StepStarted(attempt=1) if "/" not in first.step:
            return inputs.Begin()
        case e.RunQueued() | e.RunAdmitted():
            return inputs.Begin() if isinstance(data, e.RunQueued) else inputs.Admit()
        case e.ReviewDecided():
            return inputs.Answered(data.id, Verdict(**dict(data)))
        case e.MessageReceived():
            message = NewMessage(**data.model_dump(exclude={"id"}), step=first.step or None)
            return inputs.Steer(data.id, message, first.actor)
        case e.MessageWithdrawn():
            return inputs.Withdraw(data.id, first.actor)
        case e.RunPaused() | e.RunResumed():
            return inputs.Pause(first.actor, isinstance(data, e.RunPaused))
        case e.RunRestored():
            return inputs.Restored()
        case e.StepInterrupted(cause=cause) if cause.code not in _BY_TIME:
            return inputs.Cancel(first.actor) if cause.code == CANCELLED else inputs.Halt(cause)
        case e.RunCancelled() | e.MessageRefused():
            return inputs.Cancel(commit[-1].actor)
        case _:
            return inputs.Wake()


def _answer(data: e.ToolEvent | e.ReviewOpened) -> Answer:
    match data:
        case e.ToolOutcome(adopted=str()):
            return Allowed()
        case e.ToolCompleted():
            return Returned(result=data.result, excerpt=data.excerpt, stages=data.stages)
        case e.ToolFailed():
            return Errored(error=data.error, stages=data.stages)
        case e.ToolHeld():
            return Allowed(identity=data.identity, spellings=data.spellings)
        case e.ReviewOpened(kind="tool_approval" | "repeat"):
            asked = {key: value for key, value in data.context.items() if key in NeedsApproval.model_fields}
            return NeedsApproval(**asked, policy=data.policy, rules=data.rules, stages=data.stages)
        case e.ReviewOpened():
            reason = data.message.partition("? ")[2].rpartition(" Approve if")[0]
            return OutcomeUnknown(reason=reason, policy=data.policy, stages=data.stages)
        case _:
            return Allowed(stages=getattr(data, "stages", ()))
