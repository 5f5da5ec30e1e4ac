"""Take messages, retrieve context, compress if need be, call the model, run its tools; until it calls none."""

from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import run as e
from roundel_core.agent import answers, asking, compression, reminders, routing
from roundel_core.agent.mind import Mind
from roundel_core.run import calls, endings, recalling, steering
from roundel_core.run.circumstances import Circumstances
from roundel_core.run.state import Next, Run, Step

MAX_MISMATCHES = 2


def proceed(run: Run, step: Step, now: Instant, around: Circumstances) -> Next:
    mind = step.mind
    assert mind
    if step.calls:
        return calls.proceed(run, step, now, around)
    if mind.request_seq:  # If it was told to stop, its outcome still comes, with the text so far.
        return []
    if step.recalling and step.recalling.request_seq:
        return recalling.proceed(run, step, now) or []
    if step.interrupt:
        return endings.stop(step, step.interrupt, now)
    if mind.flaw:
        return endings.fail(step, mind.flaw, now)
    if run.progress.retries.get(step.path, now) > now:
        return []
    may_go_on = mind.iterations < mind.agent.max_iterations
    if run.pending and may_go_on and not mind.summary and (delivered := steering.deliveries(run, step)):
        return delivered
    if step.recalling and (looking := _look_up(run, step, mind, now, around)) is not None:
        return looking
    if (last := mind.conversation.messages[-1]).role == "assistant":
        return _answer(step, mind, last.text, now)
    if not may_go_on:
        message = (
            f"The agent {step.name!r} had given no answer after {mind.iterations} model calls. "
            "Raise its max_iterations, or give it a narrower task."
        )
        return endings.fail(step, Failure(code="max_iterations", message=message, retryable=True), now)
    turn = _turn(run, step, mind, now, around)
    return endings.fail(step, turn, now) if isinstance(turn, Failure) else turn


def _look_up(run: Run, step: Step, mind: Mind, now: Instant, around: Circumstances) -> Next | None:
    if recalling.wants_rewrites(step) and not isinstance(line := asking.line_up(step, mind, around), Failure):
        return asking.for_rewrites(run, step, mind, line[0], now)
    return recalling.proceed(run, step, now)


def _turn(run: Run, step: Step, mind: Mind, now: Instant, around: Circumstances) -> Next | Failure:
    line = asking.line_up(step, mind, around)
    if isinstance(line, Failure):
        return line
    roomy = [each for each in line if compression.can_hold(mind, each)] if len(line) > 1 else line
    model, first = routing.choose(roomy or line, mind.failures), line[0]
    if isinstance(model, Failure):  # If that was at a summary, the agent can still do without.
        window = compression.window_of(step, mind, first) if mind.summary_tries else None
        return compression.without_model(mind, window, around) if window else model
    window = compression.window_of(step, mind, model)
    if window and (mind.summary or mind.conversation.tokens >= window.limit):
        if failure := compression.too_long(mind, window):
            return failure
        if not mind.compressed:
            asked = compression.by_model(run, step, mind, model, first, window, now)
            return compression.without_model(mind, window, around) if asked is None else asked
    if mind.failures and (wait := asking.back_off(run, mind, model, now)):
        return wait
    if not mind.just_reminded:
        seen = reminders.Situation(mind, window and window.tokens, step.accounts, now)
        if notes := reminders.due(seen, around.reminders, around.complain):
            return [*notes]
    return asking.for_a_turn(run, step, mind, model, first, now)


def _answer(step: Step, mind: Mind, text: str, now: Instant) -> Next:
    schema = mind.agent.output_schema
    if schema is None:
        return [e.StepSucceeded(output=text)]
    if (mismatch := answers.mismatch(text, schema)) is None:
        return [e.StepSucceeded(output=answers.value_of(text))]
    if mind.mismatches < (MAX_MISMATCHES if mind.agent.schema_retries is None else mind.agent.schema_retries):
        told = f"Your answer does not fit the schema. {mismatch} Answer again, with the JSON alone."
        return [e.ReminderIssued(rule="output_schema", severity="critical", text=told, key=str(mind.iterations))]
    message = (
        f"The agent {step.name!r} gave {mind.mismatches + 1} answers that do not fit its output_schema. {mismatch}"
    )
    return endings.fail(step, Failure(code="invalid_output", message=message, retryable=True), now)
