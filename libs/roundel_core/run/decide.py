"""The run's decider. `decide` and `proceed` only read; `advance` runs them with `evolve` until all is still."""

from itertools import islice

from roundel_contracts.access import AGENT, RUNTIME
from roundel_contracts.base import Failure, Instant
from roundel_contracts.definitions import StepKind
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.events.outside import FOR_AN_ACTION
from roundel_contracts.reviews import Verdict
from roundel_contracts.tool_calls import Errored, Returned
from roundel_core.agent import loop
from roundel_core.run import (
    breakpoints,
    budgets,
    calls,
    endings,
    fanning,
    gates,
    handoffs,
    inputs,
    members,
    recalling,
    reviews,
    steering,
    teams,
)
from roundel_core.run.circumstances import MAX_FAN_OUT, Circumstances
from roundel_core.run.evolve import evolve
from roundel_core.run.state import CANCELLED, Next, Run, Step

_EVENTS_FOR_A_MEMBER = 15
"""Sets how many events one input may lead to. They are held in memory and committed together."""


def advance(run: Run, input: inputs.Input, now: Instant, around: Circumstances) -> list[Event]:
    """Give a run an input. The result is all that follows from it, to be committed together.

    A command that cannot be obeyed raises `Refused`, and has then changed nothing.
    """
    new: list[Event] = []
    progress, most_at_once = run.progress, _EVENTS_FOR_A_MEMBER * max(around.max_fan_out, MAX_FAN_OUT)
    agenda = {step.path: step for step in run.open_steps()} if isinstance(input, inputs.Wake) else {}
    events = decide(run, input, now)
    if events and isinstance(input, inputs.Start) and input.history:
        run.history = input.history
    if events and isinstance(input, inputs.Evaluated):
        run.evaluations[input.request_seq].move = None if run.progress.paused else input.move
    while True:
        for event in events:
            event.seq, event.time = progress.seq + 1, now
            if type(event.data) is e.ReviewRequested:
                event.data = reviews.in_turn(run, event.data)
            elif run.called_plugins and type(event.data) in FOR_AN_ACTION and run.steps[event.step].kind == "plugin":
                event.data = FOR_AN_ACTION[type(event.data)](**dict(event.data))
            evolve(run, event)
            step = run.steps.get(event.step)
            event.actor = event.actor or _actor(step, event.data)
            new.append(event)
            for affected in _affected(run, step, event.data):
                agenda.pop(affected.path, None)  # To the back: a team waits for its members' last words.
                agenda[affected.path] = affected
        if run.ended or not agenda:
            if run.ended or not run.unasked or not (events := reviews.next_in_turn(run, now)):
                return new
        elif progress.seq >= around.max_events and not run.root.ended and not run.halting:
            message = f"The run reached the limit of {around.max_events} events. Raise ROUNDEL_MAX_RUN_EVENTS."
            events = _interrupt(run, Failure(code="too_many_events", message=message))
        elif len(new) > most_at_once and not (run.root.ended or run.halting):
            message = f"Teams inside each other started far more than {around.max_fan_out} members at once"
            remedy = "Use `for_each` with a lower `concurrency`, or raise ROUNDEL_MAX_FAN_OUT."
            events = _interrupt(run, Failure(code="too_many_members", message=f"{message}. {remedy}"))
        else:
            step = agenda.pop(next(iter(agenda)))
            events = [it if isinstance(it, Event) else Event(it, step.path) for it in proceed(run, step, now, around)]


def decide(run: Run, input: inputs.Input, now: Instant) -> list[Event]:
    """The events that record an input. A repeated or late one gives none."""
    match input:
        case inputs.ModelAnswered(outcome) if not run.ended:
            step, call = run.requests.get(outcome.request_seq, (None, None))
            return [Event(outcome, step.path)] if step and not call else []
        case inputs.ToolAnswered() if not run.ended:
            return _tool_answered(run, input, now)
        case inputs.Start(start, by, history):
            first = [] if history is None else [_first_step(start, now)]
            return [] if run.progress.seq else [Event(start, actor=by), *first]
        case inputs.Fork():
            return [] if run.progress.seq else _forked(input, now)
        case inputs.Steer():
            return steering.receive(run, input)
        case inputs.Withdraw():
            return steering.withdraw(run, input)
        case _ if run.ended:
            return []
        case inputs.Evaluated(seq) if seq in run.evaluations:
            return [Event(e.StrategyAnswered(request_seq=seq), run.evaluations[seq].path)]
        case inputs.Recalled(found) if found.request_seq in run.recalls:
            return [Event(found, run.recalls[found.request_seq].path)]
        case inputs.Begin() if not run.steps:
            return [_first_step(run.start, now)]
        case inputs.Decided(verdict):
            return _decided(run, verdict)
        case inputs.Cancel(by):
            return _interrupt(run, Failure(code=CANCELLED, message=f"{by} cancelled the run."), by)
        case inputs.Pause(by, paused) if paused != run.progress.paused:
            return [Event(e.RunPaused() if paused else e.RunResumed(), actor=by)]
        case inputs.Halt(cause):
            return _interrupt(run, cause)
        case inputs.Restored():
            return [Event(e.RunRestored())]
        case _:
            return []


def proceed(run: Run, step: Step, now: Instant, around: Circumstances) -> Next:
    """What a step does next, judging by the state alone."""
    if moved := handoffs.follow(run, step):
        return [moved]
    if step.accounts and (kept := budgets.keep(run, step, now)):
        return kept
    if step.ended:
        refusals = steering.refusals(run, step.path) if run.pending else []
        return [*refusals] if step.above else [*refusals, Event(endings.end_run(run))]
    deadline = run.progress.deadlines.get(step.path)
    if deadline and deadline <= now:
        message = f"{step.path} took longer than its timeout_seconds, {step.options.timeout_seconds:g}."
        return [e.StepInterrupted(cause=Failure(code="timeout", message=message, retryable=True))]
    if run.progress.paused and not step.interrupt:
        return []
    if step.status == "retrying" and step.interrupt:
        return endings.stop(step, step.interrupt, now)
    if step.status == "retrying":
        return [members.attempt_at(step, now)] if run.progress.retries[step.path] <= now else []
    if step.breakpoints and (standing := breakpoints.stand(run, step, now, around)) is not None:
        return standing
    next = _work(run, step, now, around)
    next = gates.intercept(step, next) if step.gates else next
    return breakpoints.intercept(run, step, next, now) if step.breakpoints else next


def _work(run: Run, step: Step, now: Instant, around: Circumstances) -> Next:
    if step.recalling and not step.mind and (looking := recalling.proceed(run, step, now)) is not None:
        return looking
    match step.kind:
        case "agent" | "skill":
            return loop.proceed(run, step, now, around)
        case "tool" | "plugin":
            return calls.proceed_as_step(run, step, now, around)
        case "team":
            return (
                fanning.proceed(run, step, now, around.max_fan_out)
                if step.fan
                else teams.proceed(run, step, now, around)
            )
        case "review":
            return reviews.proceed_as_step(run, step, now)


def _first_step(start: e.RunStarted, now: Instant) -> Event:
    root = start.definitions[start.target]
    kind: StepKind = "team" if root.kind == "workflow" else root.kind
    deadline = members.deadline(kind, root, now)
    return Event(e.StepStarted(kind=kind, name=root.name, input=start.input, deadline=deadline), root.name)


def _forked(fork: inputs.Fork, now: Instant) -> list[Event]:
    begun = any(each.type == e.StepStarted.TYPE for each in fork.forked.inherited)
    events = [Event(data, actor=fork.by) for data in (fork.start, fork.forked, *fork.then)]
    return events if begun else [*events, _first_step(fork.start, now)]


def _tool_answered(run: Run, input: inputs.ToolAnswered, now: Instant) -> list[Event]:
    step, call = run.requests.get(input.request_seq, (None, None))
    if step and call:
        return [Event(calls.answered(run, step, call, input.answer, now), step.path)]
    if input.request_seq in run.doubts and isinstance(input.answer, Returned | Errored):
        step, call = run.doubts[input.request_seq]
        assert call.review
        withdrawn = e.ReviewWithdrawn(id=call.review, reason="The call's result came after all.")
        return [Event(data, step.path) for data in (withdrawn, calls.answered(run, step, call, input.answer, now))]
    return []


def _decided(run: Run, verdict: Verdict) -> list[Event]:
    review = run.reviews.get(verdict.id)
    if review is None or review.status != "pending":
        return []
    if verdict.id in run.unasked or not reviews.is_sound(review, verdict):
        return []
    by = verdict.votes[-1].principal if verdict.votes else RUNTIME
    events = [Event(e.ReviewDecided(**dict(verdict)), review.step, by)]
    if verdict.decision == "abort":
        feedback = f": {verdict.feedback}" if verdict.feedback else "."
        events += _interrupt(run, Failure(code=CANCELLED, message=f"{by} aborted the run{feedback}"), by)
    return events


def _interrupt(run: Run, cause: Failure, by: str = RUNTIME) -> list[Event]:
    if run.steps:
        return [] if run.halting else [Event(e.StepInterrupted(cause=cause), run.root.path, by)]
    totals = run.progress.totals
    end = e.RunCancelled(reason=cause.message, **totals) if cause.code == CANCELLED else None
    return [*steering.refusals(run, run.start.target), Event(end or e.RunFailed(error=cause, **totals), actor=by)]


def _affected(run: Run, step: Step | None, data: Payload) -> list[Step]:
    """The steps that may have something to do after an event."""
    if step is None:
        return list(run.open_steps()) if data.TYPE in ("run.resumed", "run.forked") else []
    if data.TYPE == "step.interrupted":
        return list(step.open_steps())
    if not (step.accounts or step.above):
        return [step]
    concerns_above = step.above and (step.ended or (step.depth and data.TYPE == "step.started"))
    affected = []
    for account in step.accounts:
        if account.held:  # When the first in line moves, that wakes the next.
            everyone = isinstance(data, e.ReviewOpened | e.ReviewDecided) and account.step == step.path
            affected += [run.steps[path] for path in islice(account.held, None if everyone else 1)]
    return [*affected, step, run.steps[step.above]] if concerns_above else [*affected, step]


def _actor(step: Step | None, data: Payload) -> str:
    by_agent = data.TYPE in ("model.requested", "model.completed", "tool.requested")
    return AGENT + step.name if step and step.mind and by_agent else RUNTIME
