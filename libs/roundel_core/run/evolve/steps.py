"""The run itself, and its steps."""

from roundel_contracts.base import Failure
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.reviews import Review
from roundel_contracts.views import RetryView
from roundel_core.agent import wording
from roundel_core.run.evolve import calls, seating, spending
from roundel_core.run.evolve.handlers import on
from roundel_core.run.state import CANCELLED, Run, Step

_REFUSALS = ("rejected", "review_expired", "unreviewed", "plan_rejected", "work_rejected")


@on(e.RunStarted)
def _run_started(run: Run, event: Event, data: e.RunStarted) -> None:
    run.start, run.started_by, run.created_at = data, event.actor, event.time
    run.restored = data.cause is not None and data.cause.restored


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
    run.output = data.output if isinstance(data, e.RunSucceeded | e.RunFailed) else None
    run.error = data.error if isinstance(data, e.RunFailed) else None


@on(e.StepStarted)
def _step_started(run: Run, event: Event, data: e.StepStarted) -> None:
    step = run.steps.get(event.step)
    if step is None:
        step = run.steps[event.step] = seating.new_step(run, event, data)
    else:
        _start_again(run, step, data)
    if step.is_a_call:
        run.called_plugins |= step.kind == "plugin"
        step.calls = [calls.new_call(run, step, step.name, "", step.input)]


def _start_again(run: Run, step: Step, data: e.StepStarted) -> None:
    """Another attempt keeps what finished: an agent's conversation, and a team's finished members."""
    _reopen(run, step)
    sent_back, step.sent_back, step.input = step.sent_back, None, data.input
    step.status, step.attempt, step.redo = "running", data.attempt, False
    step.interrupt = step.error = step.ended_at = step.review = step.stop = step.skipped = step.output = (
        step.corrected
    ) = None
    spending.start_again(step)
    if step.recalling:
        step.recalling.failure = None
    if step.mind:
        step.mind.try_again()
        if sent_back:
            step.mind.conversation.add(wording.sent_back(sent_back.feedback))
        return
    # Sent back, a team does the last of its work again, and asks again about that.
    wave = max((child.wave for child in step.children.values() if child.kind != "review"), default=0)
    for child in step.children.values():
        assert child.member
        # A failure that the team went past stands, since later steps and people have acted on it.
        reported = f"{step.failed_at}/".startswith(f"{child.path}/")
        in_the_way = (reported or child.wave == step.waves) and not run.is_optional(child.member, step)
        child.redo |= child.status == "cancelled" or bool(in_the_way and child.error and child.error.retryable)
        if sent_back and child.wave >= wave and (sent_back.kind != "on_failure" or child.status != "succeeded"):
            child.redo, child.sent_back = True, sent_back
    # A review is about what came before it. If that is done again, so is the review.
    first = min((child.wave for child in step.children.values() if child.redo), default=step.waves)
    for child in step.children.values():
        child.redo |= child.kind == "review" and child.wave > first
    if step.fan:
        _fan_again(step, sent_back)


def _fan_again(step: Step, sent_back: Review | None) -> None:
    """Sent back, a fan does its failed items again; and if none failed, all."""
    failed = [child for child in step.children.values() if child.status in ("failed", "skipped")]
    for child in step.children.values():
        child.redo, child.sent_back = child.status == "cancelled" or bool(child.error and child.error.retryable), None
    for child in (failed or step.children.values()) if sent_back else ():
        child.redo, child.sent_back = True, sent_back
    step.due_again = {key: None for key, child in step.children.items() if child.redo}
    step.failures = sum(not child.redo for child in failed)
    step.balked = any(_balks(child) for child in failed if not child.redo)


def _reopen(run: Run, step: Step) -> None:
    if step.ended and (team := run.team_of(step)):
        seating.join(team, step)
        team.due_again.pop(step.key, None)
        step.retries_used = 0


@on(e.StepInterrupted)
def _step_interrupted(run: Run, event: Event, data: e.StepInterrupted) -> None:
    for inside in run.steps[event.step].open_steps():
        inside.interrupt = Failure(code=CANCELLED, message=data.cause.message)
        spending.release(inside)
    run.steps[event.step].interrupt = data.cause


@on(e.RetryScheduled)
def _retry_scheduled(run: Run, event: Event, data: e.RetryScheduled) -> None:
    step = run.steps[event.step]
    if data.members and data.review:
        step.recorded.add(data.review)
        for path in data.members:
            run.steps[path].superseded = True
    elif data.model and step.mind:
        step.mind.backed_off = True
    else:
        _reopen(run, step)
        step.status, step.interrupt, step.ended_at, step.move = "retrying", None, None, None
        step.retries_used += not data.review
        step.failed_at = step.failed_at if data.review else data.error.step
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
        step.status, step.error, step.output, step.failed_at = "failed", data.error, data.output, data.error.step
    elif isinstance(data, e.StepSkipped):
        step.status, step.skipped, step.redo = "skipped", data.reason, step.kind == "review"
    step.move, step.refused = None, step.status in ("failed", "cancelled") and _was_refused(step)
    if team := run.team_of(step):
        team.open_children -= 1
        team.failures += step.status in ("failed", "skipped")
        team.balked |= _balks(step)


def _balks(step: Step) -> bool:
    return step.status == "failed" and (step.refused or (step.error is not None and step.error.code == "gate_failed"))


def _was_refused(step: Step) -> bool:
    """Whatever other failure it reports. A rejected tool call is only that call's failure."""
    if step.kind == "review" or (step.stop and not step.sent_back and step.status == "cancelled"):
        return True
    if step.is_a_call and step.error and step.error.code == "write_not_repeated":  # A review may have come next.
        return True
    inside = any(
        each.member and not each.member.may_be_refused
        for each in step.children.values()
        if each.refused or (each.kind == "review" and each.status == "skipped")  # It sent work back, and got none.
    )
    own = step.error is not None and step.error.code in _REFUSALS and step.error.step == step.path
    return inside or (own and (not step.is_a_call or step.stop is not None))


@on(e.GateEvaluated)
def _gate_evaluated(run: Run, event: Event, data: e.GateEvaluated) -> None:
    run.steps[event.step].gated_at = run.steps[event.step].attempt


@on(e.PlanCreated)
def _plan_created(run: Run, event: Event, data: e.PlanCreated) -> None:
    run.steps[event.step].recorded.add(data.id)


@on(e.StrategyRequested, e.StrategyAnswered)
def _strategy_asked(run: Run, event: Event, data: Payload) -> None:
    step = run.steps[event.step]
    if isinstance(data, e.StrategyAnswered):
        run.evaluations.pop(data.request_seq).asking = None
    else:
        step.asking, run.evaluations[event.seq] = event.seq, step
