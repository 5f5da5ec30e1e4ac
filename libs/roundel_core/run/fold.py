"""Folds events into a run's state, and packs its large values. No user code runs, so any old log can be read."""

import pickle
from collections.abc import Callable
from typing import Any

from roundel_contracts.base import Contract, Failure
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.events.forks import RunForked
from roundel_contracts.reviews import Review
from roundel_contracts.views import RetryView
from roundel_core import effects
from roundel_core.agent import prompts
from roundel_core.kernel.progress import AFTER_WORK_KINDS
from roundel_core.kernel.run import CANCELLED, HANDLERS, STEP_ENDINGS, RunState, Step, on
from roundel_core.packed import Packed
from roundel_core.review_policies import with_verdict
from roundel_core.steps import budgets, calls, compensation, creation, handoffs, quality_gates
from roundel_core.steps.agent import evolve as agents
from roundel_core.steps.agent import steering
from roundel_core.steps.team import evolve as teams
from roundel_values.digits import decode, encode
from roundel_values.pieces import LARGE_BYTES, pieces_of

_REGISTERED = (compensation, effects, handoffs, quality_gates, steering)
"""Importing these registers the handlers of their own events."""


def evolve(run: RunState, event: Event) -> RunState:
    """Apply one event. It works in place, so that its cost does not grow with the run."""
    HANDLERS[event.data.TYPE](run, event, event.data)
    run.progress.track(event)
    step = run.steps.get(event.step)
    if step and step.accounts:
        if step.kind == "function" and type(event.data) is e.StrategyRequested:
            budgets.begin_call(step, event.seq, None)
        budgets.update_clocks(run, step, event.time)
    elif not event.step and event.data.TYPE in ("run.paused", "run.resumed"):
        for each in run.open_steps():
            budgets.update_clocks(run, each, event.time)
    return run


@on(e.RunStarted)
def _run_started(run: RunState, event: Event, data: e.RunStarted) -> None:
    run.start, run.started_by, run.created_at = data, event.actor, event.time
    people = event.actor, data.via, *data.retriers, *(data.cause.barred if data.cause else ())
    run.requesters.update(dict.fromkeys(filter(None, people)))
    run.restored = data.cause is not None and data.cause.restored
    run.rosters.clear()


@on(e.RunRestored)
def _run_restored(run: RunState, event: Event, data: e.RunRestored) -> None:
    run.restored = True
    for step in run.open_steps():
        for call in step.calls:
            call.doubtful = True


@on(e.RunPaused, e.RunResumed)
def _paused_or_resumed(run: RunState, event: Event, data: Payload) -> None:
    run.paused_for = data.mistake.cause if isinstance(data, e.RunPaused) and data.mistake else None


@on(e.RunQueued, e.RunAdmitted)
def _queued_or_admitted(run: RunState, event: Event, data: Payload) -> None:
    if isinstance(data, e.RunAdmitted) and run.steps and run.progress.queued_at:
        run.idle.append((run.progress.queued_at, event.time))


@on(e.RunEnded)
def _run_ended(run: RunState, event: Event, data: e.RunEnded) -> None:
    run.end, run.ended_at = data, event.time


@on(e.StepStarted)
def _step_started(run: RunState, event: Event, data: e.StepStarted) -> None:
    step = run.steps.get(event.step)
    by_own_retries = step is not None and step.status == "retrying" and step.attempt.sent_back is None
    if step is None:
        step = creation.new_step(run, event, data)
    else:
        _start_again(run, step, data)
    if step.is_call:
        run.has_context |= step.kind == "plugin"
        calls.begin_attempt(run, step, by_own_retries=by_own_retries)


def _start_again(run: RunState, step: Step, data: e.StepStarted) -> None:
    """Begin a step's next attempt, which keeps an agent's conversation and a team's finished members."""
    _reopen(run, step)
    sent_back, step.attempt.sent_back, step.attempt.number = step.attempt.sent_back, None, data.attempt
    step.status, step.input, step.edits = "running", data.input, ()
    step.interrupt = step.error = step.ended_at = step.review = step.skipped = step.output = step.woken_by = None
    budgets.start_again(step)
    if step.model_call:
        step.model_call.outcome, step.model_call.lost = None, 0
    if step.lookup:
        step.lookup.failure = None
    if step.agent:
        step.agent.try_again()
        if sent_back:
            step.agent.conversation.inject(prompts.sent_back(sent_back.feedback), "feedback")
    elif step.team:
        teams.start_again(run, step, step.team, sent_back)


def _reopen(run: RunState, step: Step) -> None:
    if step.ended and (parent := run.parent_of(step)) and parent.team:
        teams.member_reopened(parent.team, step)
        step.attempt.retries_used = 0


@on(e.StepInterrupted)
def _step_interrupted(run: RunState, event: Event, data: e.StepInterrupted) -> None:
    for inside in run.steps[event.step].open_steps():
        if not inside.directives.compensates:
            inside.interrupt = Failure(code=CANCELLED, message=data.cause.message)
            budgets.release(inside)
    run.steps[event.step].interrupt = data.cause


@on(e.RetryScheduled)
def _retry_scheduled(run: RunState, event: Event, data: e.RetryScheduled) -> None:
    step = run.steps[event.step]
    if data.members and data.review and step.team:
        step.team.recorded.add(data.review)
        for path in data.members:
            step.team.turns[run.steps[path].key].superseded = True
    elif data.model and step.agent:
        step.agent.backed_off = True
    else:
        _reopen(run, step)
        step.status, step.interrupt, step.ended_at, attempt = "retrying", None, None, step.attempt
        attempt.retries_used += not data.review
        attempt.failed_at = attempt.failed_at if data.review else data.error.step
        attempt.sent_back = run.reviews[data.review] if data.review else None
        step.review = None if data.review else step.review
    budgets.release(step)
    run.retries.append(RetryView(**dict(data), step=step.path, at=event.time))


@on(*STEP_ENDINGS)
def _step_ended(run: RunState, event: Event, data: Payload) -> None:
    step = run.steps[event.step]
    step.status, step.ended_at = "cancelled", event.time
    budgets.release(step)
    if isinstance(data, e.StepSucceeded):
        step.status, step.output = "succeeded", data.output
        for path in data.replaces:
            _replace(run.steps[path], step, data.output)
    elif isinstance(data, e.StepFailed):
        step.status, step.error, step.output = "failed", data.error, data.output
        step.attempt.failed_at = data.error.step
    elif isinstance(data, e.StepSkipped):
        step.status, step.skipped = "skipped", data.reason
    if step.team:
        step.team.scheduler = step.team.decision = None
    if (parent := run.parent_of(step)) and parent.team:
        teams.member_ended(run, parent.team, step)


def _replace(holder: Step, by: Step, value: object) -> None:
    holder.edits = (*holder.edits, (by.path, value))


@on(e.ReviewOpened)
def _review_opened(run: RunState, event: Event, data: e.ReviewOpened) -> None:
    step, run.reviews[data.id] = run.steps[event.step], data.review()
    if run.queued_reviews.pop(data.id, None):
        run.never_asked.remove(data.id)
        return
    if isinstance(data, e.ReviewQueued):
        run.queued_reviews[data.id] = data
        run.never_asked.add(data.id)
    step.reviews_asked += 1
    call = next((call for call in step.calls if call.effect == data.effect), None)
    run.close_effect(data.request_seq)
    run.open_effect(data.id, "review", step, call)
    if call:
        calls.review_opened(run, call, data)
    elif data.kind == "budget":
        budgets.account_named(step, data.context["budget"]).review = data.id
    elif data.effect is None:
        step.review, step.interrupt = data.id, None  # Its own timeout, if that is what is asked about.


@on(e.ReviewDecided, e.ReviewWithdrawn)
def _review_closed(run: RunState, event: Event, data: e.ReviewDecided | e.ReviewWithdrawn) -> None:
    step, review = run.steps[event.step], run.reviews.get(data.id)
    if review is None:  # The verdict of a pipeline's reviewer, which no person was asked for.
        assert step.team
        step.team.recorded.add(data.id)
        return
    call = effect.call if (effect := run.effects.get(data.id)) else None
    run.close_effect(data.id)
    run.queued_reviews.pop(data.id, None)
    if isinstance(data, e.ReviewDecided):
        review = run.reviews[data.id] = with_verdict(review, data)
    else:
        review = run.reviews[data.id] = review.model_copy(update={"status": "withdrawn"})
    if review.decision == "modify":
        run.reviews.edited.append(review.id)
        teams.note_edit(run, step, review, event.time)
    if call:
        calls.review_closed(run, step, call, review, event.time)
    elif review.kind == "budget":
        budgets.top_up(step, review)
    elif step.kind == "review":
        _pass_the_edit_back(run, step, review)
    elif step.review == review.id and review.kind not in AFTER_WORK_KINDS and review.decision:
        _decided_before_it_began(run, step, review, event)


def _pass_the_edit_back(run: RunState, step: Step, review: Review) -> None:
    """Apply an edit to the step that was shown, through any reviews between. `step.succeeded` names the others."""
    shown = step
    while shown.kind == "review" and review.decision == "modify" and shown.given:
        _replace(shown := run.steps[shown.given[-1]], step, review.value)


def _decided_before_it_began(run: RunState, step: Step, review: Review, event: Event) -> None:
    if review.decision not in ("approve", "modify"):
        for call in step.calls:
            calls.note_rejection(run, step, call, review, event.time)
        return
    step.review, step.checks.cleared = None, True
    if review.decision == "modify":
        step.input, step.checks.input_edited = review.value, True
        if step.agent:
            step.agent = agents.new_state(run, step, step.agent.definition)
        if step.team:
            step.team.scheduler, step.team.code = None, step.team.code and teams.new_workflow_state(run, step)
        for call in step.calls:
            calls.change_arguments(run, step, call, review.value)


def pack(run: RunState, event: Event, size: int) -> None:
    """Pack large values after `evolve`, so that steps share them. `size` is the payload's. No value changes."""
    run.largest = max(run.largest, size)
    if run.largest > LARGE_BYTES:
        for step in run.steps.values() if isinstance(event.data, RunForked) else [run.steps.get(event.step)]:
            if step and step.parent:
                _pack_step(run, step)
        if isinstance(event.data, e.ReviewOpened | e.ReviewDecided | e.ReviewWithdrawn):
            run.reviews.pack(event.data.id, lambda value: _packed(run, value))


def _pack_step(run: RunState, step: Step) -> None:
    """Pack a step's large values, except an open team's input and an open agent's conversation, which are in use."""
    input = step.held_input
    if step.ended or not step.team:
        step.held_input = _packed(run, input)
    for call in step.calls if step.is_call else ():
        call.held_arguments = step.held_input if call.held_arguments is input else _packed(run, call.held_arguments)
        if write := run.ledger.writes.get(call.effect):
            write.held_call = _packed_contract(run, write.held_call)
    if step.ended and step.agent:
        step.agent.held_conversation = _packed(run, step.agent.held_conversation, pickle.dumps, pickle.loads)
    if step.ended and step.team and step.team.code:
        step.team.code.held_start = _packed_contract(run, step.team.code.held_start)


def _packed_contract(run: RunState, held: Contract | Packed[Any]) -> Any:
    return held if isinstance(held, Packed) else _packed(run, held, type(held).to_bytes, type(held).from_bytes)


def _packed(
    run: RunState, value: Any, encode: Callable[[Any], bytes] = encode, decode: Callable[[bytes], Any] = decode
) -> Any:
    if isinstance(value, Packed) or len(content := encode(value)) <= LARGE_BYTES:
        return value
    return Packed(tuple([run.pieces.setdefault(piece, piece) for piece in pieces_of(content)]), decode)
