"""Take messages, retrieve context, compress if need be, call the model, run its tools; until it calls none."""

from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import run as e
from roundel_core.agent import answers, reminders, routing
from roundel_core.agent.state import AgentState
from roundel_core.effects import lookup
from roundel_core.kernel.context import DecisionContext
from roundel_core.kernel.run import Next, Run, Step
from roundel_core.steps import endings
from roundel_core.steps.agent import compression, own_tools, requests, steering
from roundel_core.steps.call import decide as calls

MAX_MISMATCHES = 2


def proceed(run: Run, step: Step, agent: AgentState, now: Instant, context: DecisionContext) -> Next:
    if step.calls:
        return own_tools.proceed(run, step, now, context) or calls.proceed(run, step, now)
    if step.effects and (step.awaits("model") or step.awaits("lookup")):
        return []
    if step.interrupt:
        return endings.stop(step, step.interrupt, now)
    if agent.flaw:
        return endings.fail(step, agent.flaw, now)
    if run.progress.retries.get(step.path, now) > now:
        return []
    may_go_on = agent.iterations < agent.definition.max_iterations
    if run.undelivered and may_go_on and not agent.summary and (delivered := steering.deliveries(run, step)):
        return delivered
    if step.lookup and (looking := _look_up(run, step, agent, now, context)) is not None:
        return looking
    if (last := agent.conversation.messages[-1]).role == "assistant":
        return _answer(step, agent, last.text, now)
    if not may_go_on:
        message = (
            f"The agent {step.name!r} had given no answer after {agent.iterations} model calls. "
            "Raise its max_iterations, or give it a narrower task."
        )
        return endings.fail(step, Failure(code="max_iterations", message=message, retryable=True), now)
    turn = _turn(run, step, agent, now, context)
    return endings.fail(step, turn, now) if isinstance(turn, Failure) else turn


def look_up(run: Run, step: Step, now: Instant) -> Next | None:
    """Have memory searched for a step. None if nothing is left to look up, and its own work goes on."""
    assert step.lookup
    if step.awaits("lookup"):
        return []
    if step.lookup.query is None:
        return None
    if step.interrupt:
        return endings.stop(step, step.interrupt, now)
    return endings.fail(step, step.lookup.failure, now) if step.lookup.failure else [lookup.request(run, step)]


def _look_up(run: Run, step: Step, agent: AgentState, now: Instant, context: DecisionContext) -> Next | None:
    due = step.lookup
    wants_rewrites = due and due.query is not None and due.recall.pattern == "multi_query" and due.rewrites is None
    if wants_rewrites and not isinstance(line := requests.line_up(step, agent, context), Failure):
        return requests.for_rewrites(run, step, agent, line[0], now)
    return look_up(run, step, now)


def _turn(run: Run, step: Step, agent: AgentState, now: Instant, context: DecisionContext) -> Next | Failure:
    line = requests.line_up(step, agent, context)
    if isinstance(line, Failure):
        return line
    roomy = [each for each in line if compression.can_hold(agent, each)] if len(line) > 1 else line
    again = requests.with_another_limit(step, agent, roomy or line)
    model, first = again or routing.choose(roomy or line, agent.failures), line[0]
    if isinstance(model, Failure):  # If that was at a summary, the agent can still do without.
        window = compression.window_of(step, agent, first) if agent.summary_tries else None
        return compression.without_model(agent, window, context) if window else model
    window = compression.window_of(step, agent, model)
    if window and (agent.summary or agent.conversation.tokens >= window.limit):
        if failure := compression.too_long(agent, window):
            return failure
        if not agent.compressed:
            asked = compression.by_model(run, step, agent, model, first, window, now)
            return compression.without_model(agent, window, context) if asked is None else asked
    if agent.failures and (wait := requests.back_off(run, agent, model, now)):
        return wait
    if not agent.just_reminded:
        seen = reminders.Situation(agent, window and window.tokens, step.accounts, now)
        if notes := reminders.due(seen, context.reminders, context.complain):
            return [*notes]
    return requests.for_a_turn(run, step, agent, model, first, now)


def _answer(step: Step, agent: AgentState, text: str, now: Instant) -> Next:
    schema = agent.definition.output_schema
    if schema is None:
        return [e.StepSucceeded(output=text)]
    if (mismatch := answers.mismatch(text, schema)) is None:
        return [e.StepSucceeded(output=answers.value_of(text))]
    if agent.mismatches < (
        MAX_MISMATCHES if agent.definition.schema_retries is None else agent.definition.schema_retries
    ):
        told = f"Your answer does not fit the schema. {mismatch} Answer again, with the JSON alone."
        return [e.ReminderIssued(rule="output_schema", severity="critical", text=told, key=str(agent.iterations))]
    message = (
        f"The agent {step.name!r} gave {agent.mismatches + 1} answers that do not fit its output_schema. {mismatch}"
    )
    return endings.fail(step, Failure(code="invalid_output", message=message, retryable=True), now)
