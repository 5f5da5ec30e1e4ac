"""The run's decider. `decide` and `proceed` only read; `advance` runs them with `evolve` until all is still."""

from roundel_contracts.access import AGENT, RUNTIME
from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.reviews import Verdict
from roundel_contracts.tool_calls import Errored, Returned
from roundel_core.agent import loop
from roundel_core.run import calls, endings, handoffs, inputs, reviews, teams
from roundel_core.run.evolve import evolve
from roundel_core.run.state import CANCELLED, Run, Step

MAX_EVENTS = 200_000


def advance(run: Run, input: inputs.Input, now: Instant, max_events: int = MAX_EVENTS) -> list[Event]:
    """Give a run an input. The result is all that follows from it, to be committed together."""
    new: list[Event] = []
    agenda: dict[str, Step] = {}
    if isinstance(input, inputs.Wake) and not run.ended:
        agenda = {step.path: step for step in run.root.open_steps()}
    events = decide(run, input, now)
    while True:
        for event in events:
            event.seq, event.time = run.progress.seq + 1, now
            evolve(run, event)
            step = run.steps.get(event.step)
            event.actor = event.actor or _actor(step, event.data)
            new.append(event)
            for affected in _affected(run, step, event.data) if step else ():
                agenda.pop(affected.path, None)  # To the back: a team waits for its members' last words.
                agenda[affected.path] = affected
        if run.ended or not agenda:
            return new
        if run.progress.seq >= max_events and not run.root.ended and not _halting(run):
            message = f"The run reached the limit of {max_events} events. Raise ROUNDEL_MAX_RUN_EVENTS."
            events = _interrupt(run, Failure(code="too_many_events", message=message))
        else:
            events = proceed(run, agenda.pop(next(iter(agenda))), now)


def decide(run: Run, input: inputs.Input, now: Instant) -> list[Event]:
    """The events that record an input. A repeated or late one gives none."""
    if isinstance(input, inputs.Start):
        return [] if run.progress.seq else _start(input, now)
    if run.ended:
        return []
    match input:
        case inputs.ModelAnswered(outcome):
            step, call = run.requests.get(outcome.request_seq, (None, None))
            return [Event(outcome, step.path)] if step and not call else []
        case inputs.ToolAnswered():
            return _tool_answered(run, input, now)
        case inputs.Decided(verdict):
            return _decided(run, verdict)
        case inputs.Cancel(by):
            return _interrupt(run, Failure(code=CANCELLED, message=f"{by} cancelled the run."), by)
        case inputs.Halt(cause):
            return _interrupt(run, cause)
        case inputs.Restored():
            return [Event(e.RunRestored())]
        case inputs.Wake():
            return []


def proceed(run: Run, step: Step, now: Instant) -> list[Event]:
    """What a step does next, judging by the state alone."""
    if moved := handoffs.follow(run, step):
        return [Event(moved, step.path)]
    if step.ended:
        return [] if step.above else [Event(endings.end_run(run))]
    deadline = run.progress.deadlines.get(step.path)
    payloads: list[Payload]
    if deadline and deadline <= now:
        message = f"{step.path} took longer than its timeout_seconds, {step.options.timeout_seconds:g}."
        payloads = [e.StepInterrupted(cause=Failure(code="timeout", message=message, retryable=True))]
    elif step.status == "retrying" and step.interrupt:
        payloads = endings.stop(step, step.interrupt, now)
    elif step.status == "retrying":
        payloads = [teams.attempt_at(step, now)] if run.progress.retries[step.path] <= now else []
    elif step.kind == "team":
        return teams.proceed(run, step, now)
    else:
        payloads = _PROCEED[step.kind](run, step, now)
    return [Event(data, step.path) for data in payloads]


_PROCEED = {"agent": loop.proceed, "tool": calls.proceed_as_step, "review": reviews.proceed_as_step}


def _start(input: inputs.Start, now: Instant) -> list[Event]:
    start = input.start
    root = start.definitions[start.target]
    deadline = teams.deadline(root.kind, root, now)
    first = e.StepStarted(kind=root.kind, name=root.name, input=start.input, deadline=deadline)
    return [Event(start, actor=input.by), Event(first, root.name)]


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
    if verdict.digest != review.digest or verdict.decision not in review.options:
        return []
    by = verdict.votes[-1].principal if verdict.votes else RUNTIME
    events = [Event(e.ReviewDecided(**dict(verdict)), review.step, by)]
    if verdict.decision == "abort":
        feedback = f": {verdict.feedback}" if verdict.feedback else "."
        events += _interrupt(run, Failure(code=CANCELLED, message=f"{by} aborted the run{feedback}"), by)
    return events


def _interrupt(run: Run, cause: Failure, by: str = RUNTIME) -> list[Event]:
    return [] if _halting(run) else [Event(e.StepInterrupted(cause=cause), run.root.path, by)]


def _halting(run: Run) -> bool:
    """Whether the run is on its way to its end. A timeout that may be retried is not that."""
    return run.root.interrupt is not None and not run.root.interrupt.retryable


def _affected(run: Run, step: Step, data: Payload) -> list[Step]:
    if data.TYPE == "step.interrupted":
        return list(step.open_steps())
    return [step, run.steps[step.above]] if step.above and step.ended else [step]


def _actor(step: Step | None, data: Payload) -> str:
    by_agent = data.TYPE in ("model.requested", "model.completed", "tool.requested")
    return AGENT + step.name if step and step.agent and by_agent else RUNTIME
