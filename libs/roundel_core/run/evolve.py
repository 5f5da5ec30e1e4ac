"""What each event does to a run. It never calls a strategy, so any old log can be read."""

from collections.abc import Callable
from typing import Any, TypeVar

from roundel_contracts.base import Failure, Json
from roundel_contracts.definitions import Agent, Member, Team
from roundel_contracts.events import PAYLOADS, Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.ids import derived_id
from roundel_contracts.reviews import with_verdict
from roundel_contracts.views import HandoffStatus, RetryView
from roundel_core.agent import conversation
from roundel_core.run.state import CANCELLED, Call, Handoff, Run, Step, options_of

Handler = TypeVar("Handler", bound=Callable[[Run, Event, Any], None])

_HANDLERS: dict[str, Callable[[Run, Event, Any], None]] = {}


def evolve(run: Run, event: Event) -> Run:
    """Apply one event. It works in place, so that its cost does not grow with the run."""
    _HANDLERS[event.data.TYPE](run, event, event.data)
    run.progress.track(event)
    return run


def _on(*families: type[Payload]) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _HANDLERS.update({type: handler for type, model in PAYLOADS.items() if issubclass(model, families)})
        return handler

    return register


# The run


@_on(e.RunStarted)
def _run_started(run: Run, event: Event, data: e.RunStarted) -> None:
    run.start, run.started_by, run.created_at = data, event.actor, event.time


@_on(e.RunRestored)
def _run_restored(run: Run, event: Event, data: e.RunRestored) -> None:
    run.restored = True
    for step in run.root.open_steps():
        for call in step.calls:
            call.doubtful = True


@_on(e.RunEnded)
def _run_ended(run: Run, event: Event, data: e.RunEnded) -> None:
    run.ended_at = event.time
    run.output = data.output if isinstance(data, e.RunSucceeded) else None
    run.error = data.error if isinstance(data, e.RunFailed) else None


# Steps


@_on(e.StepStarted)
def _step_started(run: Run, event: Event, data: e.StepStarted) -> None:
    step = run.steps.get(event.step)
    if step is None:
        step = run.steps[event.step] = _new_step(run, event, data)
    else:
        _start_again(run, step, data)
    if step.kind == "tool":
        step.calls = [_new_call(run, step, step.name, "", step.input)]


def _new_step(run: Run, event: Event, data: e.StepStarted) -> Step:
    above, _, key = event.step.rpartition("/")
    parent = run.steps.get(above)
    member: Member | None = None
    if parent and parent.team and parent.team.members and data.member is not None:
        member = parent.team.members[data.member]
    definition = run.definition_of(member) if member else run.start.definitions[data.name]
    agent = definition if isinstance(definition, Agent) else None
    team = definition if isinstance(definition, Team) else member if data.kind == "team" else None
    step = Step(
        event.step, key, above, data.kind, data.name, data.member, options_of(member, definition),
        agent, team, data.input, data.given, event.time,
    )  # fmt: skip
    if parent:
        parent.children[key] = step
        parent.open_children += 1
    if agent:
        pinned = run.start.tools
        step.tools = tuple(pinned[name] for name in (pinned if "*" in agent.tools else dict.fromkeys(agent.tools)))
        step.messages.append(conversation.opening(data.input, [run.steps[path] for path in data.given]))
    return step


def _start_again(run: Run, step: Step, data: e.StepStarted) -> None:
    """Another attempt keeps what finished: an agent's conversation, and a team's finished members."""
    if step.ended and (team := run.team_of(step)):
        team.open_children += 1
        step.retries_used = 0
    step.status, step.attempt, step.redo, step.iterations = "running", data.attempt, False, 0
    step.interrupt = step.error = step.ended_at = step.review = step.model_error = None
    for child in step.children.values():
        assert step.team and step.team.members and child.index is not None
        # A failure that the team went past stands, since later steps and people have acted on it.
        in_the_way = child.error and not run.is_optional(step.team.members[child.index], step)
        child.redo = child.status == "cancelled" or bool(in_the_way and child.error and child.error.retryable)


@_on(e.StepInterrupted)
def _step_interrupted(run: Run, event: Event, data: e.StepInterrupted) -> None:
    for inside in run.steps[event.step].open_steps():
        inside.interrupt = Failure(code=CANCELLED, message=data.cause.message)
    run.steps[event.step].interrupt = data.cause


@_on(e.RetryScheduled)
def _retry_scheduled(run: Run, event: Event, data: e.RetryScheduled) -> None:
    step = run.steps[event.step]
    step.status, step.interrupt = "retrying", None
    step.retries_used += 1
    run.retries.append(RetryView(step=step.path, attempt=data.attempt, error=data.error, at=event.time, due=data.due))


@_on(e.StepSucceeded, e.StepFailed, e.StepCancelled)
def _step_ended(run: Run, event: Event, data: Payload) -> None:
    step = run.steps[event.step]
    step.status, step.ended_at = "cancelled", event.time
    if isinstance(data, e.StepSucceeded):
        step.status, step.output = "succeeded", data.output
    elif isinstance(data, e.StepFailed):
        step.status, step.error = "failed", data.error
    if team := run.team_of(step):
        team.open_children -= 1


# Model calls


@_on(e.ModelRequested)
def _model_requested(run: Run, event: Event, data: e.ModelRequested) -> None:
    step = run.steps[event.step]
    step.model_request = event.seq
    step.iterations += 1
    run.requests[event.seq] = step, None


@_on(e.ModelCompleted)
def _model_completed(run: Run, event: Event, data: e.ModelCompleted) -> None:
    step, _ = run.requests.pop(data.request_seq)
    step.model_request = None
    step.messages.append(data.message)
    step.calls = [_new_call(run, step, call.name, call.id, call.arguments) for call in data.message.tool_calls]


@_on(e.ModelFailed)
def _model_failed(run: Run, event: Event, data: e.ModelFailed) -> None:
    step, _ = run.requests.pop(data.request_seq)
    step.model_request, step.model_error = None, data.error


# Tool calls


def _new_call(run: Run, step: Step, tool: str, id: str, arguments: Json) -> Call:
    step.effects += 1
    spec = run.start.tools.get(tool)
    offered = step.agent is None or "*" in step.agent.tools or tool in step.agent.tools
    effect = derived_id("eff", run.id, step.path, step.effects)
    key = effect if step.agent else derived_id("eff", run.id, step.path, 1)
    return Call(effect, key, tool, id, arguments, spec.effect if spec and offered else None, doubtful=run.restored)


def _call(step: Step, effect: str) -> Call:
    return next(call for call in step.calls if call.effect == effect)


@_on(e.ToolRequested)
def _tool_requested(run: Run, event: Event, data: e.ToolRequested) -> None:
    step = run.steps[event.step]
    call = _call(step, data.effect)
    call.status, call.request_seq, call.check_only = "requested", event.seq, data.check_only
    call.arguments, call.approval, call.review = data.arguments, data.approval, None
    run.requests[event.seq] = step, call


@_on(e.ToolHeld)
def _tool_held(run: Run, event: Event, data: e.ToolHeld) -> None:
    step, _ = run.requests.pop(data.request_seq)
    _call(step, data.effect).status = "ready"


@_on(e.ToolCompleted, e.ToolFailed)
def _tool_ended(run: Run, event: Event, data: e.ToolCompleted | e.ToolFailed) -> None:
    step = run.steps[event.step]
    call = _call(step, data.effect)
    run.requests.pop(data.request_seq or 0, None)
    call.status, call.outcome = "done", data
    if step.agent:
        call.reply = conversation.reply(call.id, data)
        if all(each.reply for each in step.calls):
            step.messages.extend(each.reply for each in step.calls if each.reply)
            step.calls = []


# Reviews


@_on(e.ReviewRequested)
def _review_requested(run: Run, event: Event, data: e.ReviewRequested) -> None:
    step = run.steps[event.step]
    step.reviews += 1
    run.reviews[data.id] = data.review()
    if data.effect is None or data.request_seq is None:
        step.review = data.id
        return
    del run.requests[data.request_seq]
    call = _call(step, data.effect)
    call.status, call.review = "asking", data.id
    if data.kind == "unknown_outcome":
        run.doubts[data.request_seq] = step, call


@_on(e.ReviewDecided, e.ReviewWithdrawn)
def _review_closed(run: Run, event: Event, data: e.ReviewDecided | e.ReviewWithdrawn) -> None:
    review = run.reviews[data.id]
    if isinstance(data, e.ReviewDecided):
        review = run.reviews[data.id] = with_verdict(review, data)
    else:
        review = run.reviews[data.id] = review.model_copy(update={"status": "withdrawn"})
    for call in run.steps[event.step].calls:
        if call.review == data.id:
            run.doubts.pop(call.request_seq or 0, None)
            call.status = "ready"
            call.modified |= review.kind == "tool_approval" and review.decision == "modify"
            call.doubtful &= review.decision != "retry"


# Handoffs

_HANDOFF_STATUS: dict[str, HandoffStatus] = {
    "handoff.accepted": "accepted",
    "handoff.rejected": "rejected",
    "handoff.started": "running",
    "handoff.blocked": "blocked",
    "handoff.retry_requested": "retry_requested",
    "handoff.completed": "completed",
    "handoff.cancelled": "cancelled",
}


@_on(e.HandoffEvent)
def _handoff_moved(run: Run, event: Event, data: e.HandoffEvent) -> None:
    if isinstance(data, e.HandoffCreated):
        run.handoffs[data.target] = Handoff(data, [("created", event.time)])
    else:
        run.handoffs[event.step].history.append((_HANDOFF_STATUS[data.TYPE], event.time))
