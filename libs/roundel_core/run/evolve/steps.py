"""The run itself, its steps and their handoffs."""

from roundel_contracts.base import Failure
from roundel_contracts.breakpoints import Stops
from roundel_contracts.definitions import Agent, Member, Team
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.views import HandoffStatus, RetryView
from roundel_core.agent import wording
from roundel_core.run.evolve import agents, calls, spending
from roundel_core.run.evolve.handlers import on
from roundel_core.run.state import CANCELLED, Handoff, Run, Step, options_of


@on(e.RunStarted)
def _run_started(run: Run, event: Event, data: e.RunStarted) -> None:
    run.start, run.started_by, run.created_at = data, event.actor, event.time


@on(e.RunRestored)
def _run_restored(run: Run, event: Event, data: e.RunRestored) -> None:
    run.restored = True
    for step in run.open_steps():
        for call in step.calls:
            call.doubtful = True


@on(e.RunPaused, e.RunResumed)
def _only_progress(run: Run, event: Event, data: Payload) -> None:
    """The run's progress keeps all that there is to it."""


@on(e.RunEnded)
def _run_ended(run: Run, event: Event, data: e.RunEnded) -> None:
    run.ended_at = event.time
    run.output = data.output if isinstance(data, e.RunSucceeded) else None
    run.error = data.error if isinstance(data, e.RunFailed) else None


@on(e.StepStarted)
def _step_started(run: Run, event: Event, data: e.StepStarted) -> None:
    step = run.steps.get(event.step)
    if step is None:
        step = run.steps[event.step] = _new_step(run, event, data)
    else:
        _start_again(run, step, data)
    if step.kind == "tool":
        step.calls = [calls.new_call(run, step, step.name, "", step.input)]


def _new_step(run: Run, event: Event, data: e.StepStarted) -> Step:
    above, _, key = event.step.rpartition("/")
    parent = run.steps.get(above)
    member: Member | None = None
    if parent and parent.team and parent.team.members and data.member is not None:
        member = parent.team.members[data.member]
    definition = run.definition_of(member) if member else run.start.definitions[data.name]
    team = definition if isinstance(definition, Team) else member if data.kind == "team" else None
    step = Step(
        event.step, key, above, data.kind, data.name, data.member, options_of(member, definition),
        team, data.input, data.given, event.time,
    )  # fmt: skip
    if parent:
        parent.children[key] = step
        _join(parent, step)
    step.breakpoints = _breakpoints(run, step, parent, inherits=not data.effect)
    if parent and data.effect:
        step.depth = parent.depth + 1
        for call in parent.calls:
            call.child = step.path if call.effect == data.effect else call.child
    step.accounts = spending.accounts_of(run, step, parent)
    if isinstance(definition, Agent):
        step.mind = agents.new_mind(run, step, definition, parent.mind if parent else None)
    return step


def _start_again(run: Run, step: Step, data: e.StepStarted) -> None:
    """Another attempt keeps what finished: an agent's conversation, and a team's finished members."""
    _reopen(run, step)
    sent_back, step.sent_back, step.input = step.sent_back, None, data.input
    step.status, step.attempt, step.redo = "running", data.attempt, False
    step.interrupt = step.error = step.ended_at = step.review = step.stop = step.skipped = step.output = None
    spending.start_again(step)
    if step.mind:
        step.mind.try_again()
        if sent_back:
            step.mind.conversation.add(wording.sent_back(sent_back.feedback))
        return
    # Sent back, a team does the last of its work again, and asks again about that.
    wave = max((child.wave for child in step.children.values() if child.kind != "review"), default=0)
    for child in step.children.values():
        assert step.team and step.team.members and child.index is not None
        # A failure that the team went past stands, since later steps and people have acted on it.
        in_the_way = child.error and not run.is_optional(step.team.members[child.index], step)
        child.redo = child.status == "cancelled" or bool(in_the_way and child.error and child.error.retryable)
        if sent_back and child.wave >= wave and (sent_back.kind != "on_failure" or child.status != "succeeded"):
            child.redo, child.sent_back = True, sent_back


def _join(team: Step, member: Step) -> None:
    team.waves += not team.open_children
    team.open_children += 1
    member.wave = team.waves


def _reopen(run: Run, step: Step) -> None:
    if step.ended and (team := run.team_of(step)):
        _join(team, step)
        step.retries_used = 0


def _breakpoints(run: Run, step: Step, parent: Step | None, *, inherits: bool) -> tuple[tuple[str, Stops], ...]:
    """A review is a stop already, and a sub-agent is its parent's own business."""
    own = [
        (step.path, stops) for stops in (None if parent else run.start.breakpoints, step.options.breakpoints) if stops
    ]
    return () if step.kind == "review" else (*(parent.breakpoints if parent and inherits else ()), *own)


@on(e.StepInterrupted)
def _step_interrupted(run: Run, event: Event, data: e.StepInterrupted) -> None:
    for inside in run.steps[event.step].open_steps():
        inside.interrupt = Failure(code=CANCELLED, message=data.cause.message)
    run.steps[event.step].interrupt = data.cause


@on(e.RetryScheduled)
def _retry_scheduled(run: Run, event: Event, data: e.RetryScheduled) -> None:
    step = run.steps[event.step]
    if data.model and step.mind:
        step.mind.backed_off = True
    else:
        _reopen(run, step)
        step.status, step.interrupt, step.ended_at = "retrying", None, None
        step.retries_used += not data.review
        step.sent_back = run.reviews[data.review] if data.review else None
    spending.release(step)
    run.retries.append(RetryView(**dict(data), step=step.path, at=event.time))


@on(e.StepSucceeded, e.StepFailed, e.StepSkipped, e.StepCancelled)
def _step_ended(run: Run, event: Event, data: Payload) -> None:
    step = run.steps[event.step]
    step.status, step.ended_at = "cancelled", event.time
    spending.release(step)
    if isinstance(data, e.StepSucceeded):
        step.status, step.output = "succeeded", data.output
    elif isinstance(data, e.StepFailed):
        step.status, step.error = "failed", data.error
    elif isinstance(data, e.StepSkipped):
        step.status, step.skipped, step.redo = "skipped", data.reason, step.kind == "review"
    if team := run.team_of(step):
        team.open_children -= 1


_HANDOFF_STATUS: dict[str, HandoffStatus] = {
    "handoff.accepted": "accepted",
    "handoff.rejected": "rejected",
    "handoff.started": "running",
    "handoff.blocked": "blocked",
    "handoff.retry_requested": "retry_requested",
    "handoff.completed": "completed",
    "handoff.cancelled": "cancelled",
}


@on(e.HandoffEvent)
def _handoff_moved(run: Run, event: Event, data: e.HandoffEvent) -> None:
    if isinstance(data, e.HandoffCreated):
        run.handoffs[data.target] = Handoff(data, [("created", event.time)])
    else:
        run.handoffs[event.step].history.append((_HANDOFF_STATUS[data.TYPE], event.time))
