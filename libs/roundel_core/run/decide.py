"""The run's decider. `decide` and `proceed` change no state; `advance` runs them with `evolve` until done."""

from collections.abc import Iterator
from itertools import islice

from roundel_contracts.access import AGENT, RUNTIME
from roundel_contracts.base import Failure, Instant
from roundel_contracts.definitions import StepKind
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.events.actions import ACTION_EVENTS
from roundel_core import effects
from roundel_core.effects import review as reviews
from roundel_core.kernel import inputs
from roundel_core.kernel.inputs import DecisionContext
from roundel_core.kernel.ledger import result_hash
from roundel_core.kernel.run import CANCELLED, Next, RunState, Step
from roundel_core.limits import MAX_FAN_OUT
from roundel_core.run.fold import evolve
from roundel_core.steps import (
    attempts,
    breakpoints,
    budgets,
    calls,
    compensation,
    durable_model,
    handoffs,
    quality_gates,
    review,
    waits,
)
from roundel_core.steps.agent import decide as agents
from roundel_core.steps.agent import steering
from roundel_core.steps.team import decide as teams
from roundel_core.strategies.team import StrategyDecision

_EVENTS_FOR_A_MEMBER = 15
"""Scales the limit on one input's events, which are held in memory and committed together."""


def advance(run: RunState, input: inputs.Input, now: Instant, context: DecisionContext) -> list[Event]:
    """Give a run an input. The result is all that follows from it, to be committed together.

    A command that cannot be obeyed raises `Refused`, and has then changed nothing.
    """
    new: list[Event] = []
    for _ in advance_steps(run, input, now, context, new):
        pass
    return new


def advance_steps(
    run: RunState, input: inputs.Input, now: Instant, context: DecisionContext, new: list[Event]
) -> Iterator[Step]:
    """Run `advance` as a generator that appends events to `new`, and yields before each step proceeds."""
    progress, most_at_once = run.progress, _EVENTS_FOR_A_MEMBER * max(context.max_fan_out, MAX_FAN_OUT)
    starts: teams.StartCount | None = None
    agenda = {step.path: step for step in run.open_steps()} if isinstance(input, inputs.Wake) else {}
    if events := decide(run, input, now):
        _keep_what_no_event_holds(run, input)
    while True:
        for event in events:
            event.seq, event.time = progress.seq + 1, now
            if type(event.data) is e.ReviewRequested:
                event.data = reviews.queue_if_full(run, event.data)
            elif run.has_context and type(event.data) in ACTION_EVENTS and run.steps[event.step].kind == "plugin":
                event.data = ACTION_EVENTS[type(event.data)](**dict(event.data))
            evolve(run, event)
            step = run.steps.get(event.step)
            event.actor = event.actor or _actor(step, event.data)
            new.append(event)
            for affected in _affected(run, step, event.data):
                agenda.pop(affected.path, None)  # To the back: a team waits for its members' last words.
                agenda[affected.path] = affected
            for path in _deferred_writes(run, event.data) if run.ledger.waiting else ():
                agenda.setdefault(path, run.steps[path])
        if progress.ended or not agenda:
            if progress.ended or not (events := reviews.next_queued(run, now)):
                return
        elif progress.seq >= context.max_events and not run.root.ended and not run.halting:
            message = f"The run reached the limit of {context.max_events} events. Raise ROUNDEL_MAX_RUN_EVENTS."
            events = _interrupt(run, Failure(code="too_many_events", message=message))
        elif len(new) > most_at_once and not (run.root.ended or run.halting):
            events = _too_many_members(run, context)
        else:
            yield (step := agenda.pop(next(iter(agenda))))
            events = [it if isinstance(it, Event) else Event(it, step.path) for it in proceed(run, step, now, context)]
            if step.team and events and not run.halting and any(map(teams.starts_a_team, events)):
                starts = starts or teams.StartCount(run, context)
                events = events if starts.admits(step, step.team, events) else _too_many_members(run, context)


def decide(run: RunState, input: inputs.Input, now: Instant) -> list[Event]:
    """The events that record an input. A repeated or late one gives none."""
    match input:
        case inputs.Answered(id, answer) if not run.ended:
            return effects.answer(run, id, answer, now)
        case inputs.Start(start, by, history):
            first = [] if history is None else _opening(start, now)
            return [] if run.progress.seq else [Event(start, actor=by), *first]
        case inputs.Fork():
            return [] if run.progress.seq else _forked(input, now)
        case inputs.Steer():
            return steering.receive(run, input)
        case inputs.Withdraw():
            return steering.withdraw(run, input)
        case _ if run.ended:
            return []
        case inputs.Begin() if not (run.steps or run.progress.queued_at):
            return _opening(run.start, now)
        case inputs.Begin() if not run.progress.begun:  # A retry.
            return _opening(run.start, now) if run.start.queue else _admitted(run, now)
        case inputs.Admit() if run.progress.queued_at:
            return _admitted(run, now)
        case inputs.Cancel(by):
            return _interrupt(run, Failure(code=CANCELLED, message=f"{by} cancelled the run."), by)
        case inputs.Pause(code=str(code)) if run.progress.stuck_on in ("", code):
            return []
        case inputs.Pause(by, paused) if paused != run.progress.paused or run.progress.stuck_on:
            return [Event(e.RunPaused() if paused else e.RunResumed(), actor=by)]
        case inputs.Halt(cause):
            return _interrupt(run, cause)
        case inputs.NoteRestore():
            return [Event(e.RunRestored())]
        case _:
            return []


def proceed(run: RunState, step: Step, now: Instant, context: DecisionContext) -> Next:
    """What a step does next, judging by the state alone."""
    if run.progress.queued_at:
        return []
    if moved := handoffs.follow(run, step):
        return [moved]
    if step.accounts and (kept := budgets.enforce(run, step, now)):
        return kept
    if step.ended:
        refusals = steering.refusals(run, step.path) if run.undelivered else []
        return [*refusals] if step.parent else [*refusals, Event(_mark_if_adopted(run, _end_run(run)))]
    if step.interrupt and (cancelled := effects.cancel(run, step, step.interrupt)):
        return cancelled
    deadline = run.progress.deadlines.get(step.path)
    if deadline and deadline <= now:
        message = f"{step.path} took longer than its timeout_seconds, {step.options.timeout_seconds:g}."
        return [e.StepInterrupted(cause=Failure(code="timeout", message=message, retryable=True))]
    if run.progress.paused and not step.interrupt and not (step.directives.compensates and run.halting):
        return []
    if step.status == "retrying" and step.interrupt:
        return attempts.stop(step, step.interrupt, now)
    if step.status == "retrying":
        return [attempts.next_attempt(step, now)] if run.progress.retries[step.path] <= now else []
    next = _checked_work(run, step, now, context)
    return compensation.intercept(run, step, next, now, context) if step.team or step.directives.compensates else next


def _checked_work(run: RunState, step: Step, now: Instant, context: DecisionContext) -> Next:
    checks = step.checks
    if checks.breakpoints and (standing := breakpoints.hold(run, step, now, context)) is not None:
        return standing
    next = _work(run, step, now, context)
    next = quality_gates.intercept(step, next) if checks.gates else next
    return breakpoints.intercept(run, step, next, now) if checks.breakpoints else next


def _work(run: RunState, step: Step, now: Instant, context: DecisionContext) -> Next:
    if step.agent:
        return agents.proceed(run, step, step.agent, now, context)
    if step.lookup and (looking := agents.look_up(run, step, now)) is not None:
        return looking
    if step.team:
        return teams.proceed(run, step, step.team, now, context)
    if step.model_call:
        return durable_model.proceed(run, step, step.model_call, now)
    if step.kind == "function":
        return teams.proceed_as_function(run, step, now)
    if step.is_call:
        return calls.proceed_as_step(run, step, now)
    return review.proceed(run, step, now) if step.kind == "review" else waits.proceed(run, step, now)


def _keep_what_no_event_holds(run: RunState, input: inputs.Input) -> None:
    match input:
        case inputs.Start(history=history) if history:
            run.history = history
        case inputs.Answered(id, StrategyDecision() as decision) if team := run.effects[id].step.team:
            team.decision = None if run.progress.paused else decision
        case inputs.Answered(id, inputs.WorkflowAnswer(decision)) if team := run.effects[id].step.team:
            team.decision = None if run.progress.paused or decision.mistake else decision


def _opening(start: e.RunStarted, now: Instant) -> list[Event]:
    return [Event(e.RunQueued(**dict(start.queue))) if start.queue else _first_step(start, now)]


def _admitted(run: RunState, now: Instant) -> list[Event]:
    return [Event(e.RunAdmitted()), *([] if run.steps else [_first_step(run.start, now)])]


def _first_step(start: e.RunStarted, now: Instant) -> Event:
    root = start.definitions[start.target]
    kind: StepKind = "team" if root.kind == "workflow" else root.kind
    deadline = attempts.deadline(kind, root, now)
    return Event(e.StepStarted(kind=kind, name=root.name, input=start.input, deadline=deadline), root.name)


def _forked(fork: inputs.Fork, now: Instant) -> list[Event]:
    begun = any(each.type == e.StepStarted.TYPE for each in fork.forked.inherited)
    events = [Event(fork.start, actor=fork.started_by), *(Event(it, actor=fork.by) for it in (fork.forked, *fork.then))]
    return events if fork.forked.queued or (begun and not fork.start.queue) else events + _opening(fork.start, now)


def _interrupt(run: RunState, cause: Failure, by: str = RUNTIME) -> list[Event]:
    if run.steps and not run.progress.queued_at:
        return [] if run.halting else [Event(e.StepInterrupted(cause=cause), run.root.path, by)]
    totals = run.progress.totals
    end = e.RunCancelled(reason=cause.message, **totals) if cause.code == CANCELLED else None
    return [*steering.refusals(run, run.start.target), Event(end or e.RunFailed(error=cause, **totals), actor=by)]


def _too_many_members(run: RunState, context: DecisionContext) -> list[Event]:
    message = f"Teams inside each other would start far more than {context.max_fan_out} members at once"
    remedy = "Use `for_each` with a lower `concurrency`, or raise ROUNDEL_MAX_FAN_OUT."
    return _interrupt(run, Failure(code="too_many_members", message=f"{message}. {remedy}"))


def _end_run(run: RunState) -> e.RunEnded:
    root, totals = run.root, run.progress.totals | {"compensated": tuple(run.ledger.undone.values())}
    writes = run.ledger.describe_writes(root.path) if run.start.thread else ()
    if root.error:
        return e.RunFailed(error=root.error, output=root.output, writes=writes, **totals)
    if root.status == "cancelled":
        assert root.interrupt
        return e.RunCancelled(reason=root.interrupt.message, writes=writes, **totals)
    return e.RunSucceeded(output=root.output, **totals)


def _mark_if_adopted(run: RunState, end: e.RunEnded) -> e.RunEnded:
    """Mark a fork's end as adopted if it wrote nothing and ended as a relative did, so that it fires no trigger."""
    other = run.relatives.endings and run.relatives.endings.get(result_hash(run.start, end))
    if not other or any(call.outcome != "rejected" for call in run.ledger.calls_of(run.id)):
        return end
    return end.model_copy(update={"adopted": other})


def _affected(run: RunState, step: Step | None, data: Payload) -> list[Step]:
    """The steps that may have something to do after an event."""
    if step is None:
        return list(run.open_steps()) if data.TYPE in ("run.resumed", "run.forked", "run.admitted") else []
    if data.TYPE == "step.interrupted":
        return list(step.open_steps())
    if not (step.accounts or step.parent):
        return [step]
    concerns_its_parent = step.parent and (step.ended or (step.depth and data.TYPE == "step.started"))
    affected = []
    for account in step.accounts:
        if account.held:  # When the first in line moves, that wakes the next.
            everyone = isinstance(data, e.ReviewOpened | e.ReviewDecided) and account.step == step.path
            affected += [run.steps[path] for path in islice(account.held, None if everyone else 1)]
    return [*affected, step, run.steps[step.parent]] if concerns_its_parent else [*affected, step]


def _deferred_writes(run: RunState, data: Payload) -> list[str]:
    """Return the steps whose writes the gate may have deferred until this event."""
    if isinstance(data, e.ToolOutcome | e.ToolHeld):
        tool = data.tool
    elif isinstance(data, e.ReviewOpened) and data.request_seq:
        tool = data.context["tool"]
    else:
        return []
    return list(run.ledger.waiting.get(tool, {}).values())


def _actor(step: Step | None, data: Payload) -> str:
    by_agent = data.TYPE in ("model.requested", "model.completed", "tool.requested")
    return AGENT + step.name if step and step.agent and by_agent else RUNTIME
