"""The agent loop: take messages, look up memory, compress, call the model and run its tools, until it calls none.

The tools `task`, `todo` and `ask_human` are carried out here, after a worker has checked and allowed the call.
"""

from roundel_contracts.agent_options import Todo
from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.policies import Policy
from roundel_core.agent import answers, prompts, reminders, routing
from roundel_core.agent.state import AgentState
from roundel_core.effects import lookup, review, tool
from roundel_core.error_messages import unknown
from roundel_core.kernel.inputs import DecisionContext
from roundel_core.kernel.ledger import CallState
from roundel_core.kernel.run import Next, RunState, Step
from roundel_core.steps import attempts, calls, creation, handoffs
from roundel_core.steps.agent import compression, requests, steering
from roundel_core.steps.agent.evolve import sub_agents_of
from roundel_core.strategies.tasks import Task

MAX_MISMATCHES = 2


def proceed(run: RunState, step: Step, agent: AgentState, now: Instant, context: DecisionContext) -> Next:
    if step.calls:
        return _proceed_in_run(run, step, now, context) or calls.proceed(run, step, now)
    if step.effects and (step.awaits("model") or step.awaits("lookup")):
        return []
    if step.interrupt:
        return attempts.stop(step, step.interrupt, now)
    if agent.flaw:
        return attempts.fail(step, agent.flaw, now)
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
        return attempts.fail(step, Failure(code="max_iterations", message=message, retryable=True), now)
    turn = _turn(run, step, agent, now, context)
    return attempts.fail(step, turn, now) if isinstance(turn, Failure) else turn


def look_up(run: RunState, step: Step, now: Instant) -> Next | None:
    """Request a step's memory look-up. None if nothing is left to look up, so that its own work goes on."""
    assert step.lookup
    if step.awaits("lookup"):
        return []
    if step.lookup.query is None:
        return None
    if step.interrupt:
        return attempts.stop(step, step.interrupt, now)
    return attempts.fail(step, step.lookup.failure, now) if step.lookup.failure else [lookup.request(run, step)]


def _look_up(run: RunState, step: Step, agent: AgentState, now: Instant, context: DecisionContext) -> Next | None:
    due = step.lookup
    wants_rewrites = due and due.query is not None and due.recall.pattern == "multi_query" and due.rewrites is None
    if wants_rewrites and not isinstance(line := requests.candidates(step, agent, context), Failure):
        return requests.for_rewrites(run, step, agent, line[0], now)
    return look_up(run, step, now)


def _turn(run: RunState, step: Step, agent: AgentState, now: Instant, context: DecisionContext) -> Next | Failure:
    line = requests.candidates(step, agent, context)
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
        if notes := reminders.due(seen, context.reminders, context.on_error):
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
    return attempts.fail(step, Failure(code="invalid_output", message=message, retryable=True), now)


def _proceed_in_run(run: RunState, step: Step, now: Instant, context: DecisionContext) -> Next:
    """Advance the first admitted call of `task`, `todo` or `ask_human` that can move."""
    moves = (_carry_out(run, step, call, now, context) for call in step.calls if call.status == "admitted")
    return next(filter(None, moves), [])


def _carry_out(run: RunState, step: Step, call: CallState, now: Instant, context: DecisionContext) -> Next:
    if call.child:
        child = run.steps[call.child]
        return [_with_its_writes(run, child, outcome)] if (outcome := _result_of(child, call)) else []
    if step.interrupt:
        return [tool.failed(call, tool.stopped(step.interrupt))]
    match call.tool:
        case "task":
            return _task(run, step, call, context.max_nesting)
        case "ask_human":
            return [_question(run, step, call, now)]
        case _:
            todos = [Todo.model_validate(item) for item in call.arguments["items"]]
            listed = "\n".join(f"[{todo.status}] {todo.text}" for todo in todos)
            return [tool.supplied(call, listed or "The list is empty.")]


def _task(run: RunState, step: Step, call: CallState, max_nesting: int) -> Next:
    assert step.agent
    name, prompt = call.arguments["agent"], call.arguments["prompt"]
    known = [agent.name for agent in sub_agents_of(run, step.agent.definition)]
    if name not in known:
        return [tool.failed(call, Failure(code="unknown_agent", message=unknown("agent", name, known)))]
    if step.depth >= max_nesting:
        message = f"Sub-agents nest at most {max_nesting} deep (ROUNDEL_MAX_NESTING). Do this yourself."
        return [tool.failed(call, Failure(code="too_deep", message=message))]
    path = f"{step.path}/{name}-{len(step.children) + 1}"
    created = handoffs.create(
        run,
        step,
        path,
        prompt,
        Task(prompt),
        f"{step.name} gave it a task",
        creation.options_of(None, run.start.definitions[name]),
    )
    started = e.StepStarted(kind="agent", name=name, input=prompt, effect=call.effect)
    return [Event(data, path) for data in (created, e.HandoffAccepted(id=created.id), started)]


def _result_of(child: Step, call: CallState) -> e.ToolOutcome | None:
    if child.status == "succeeded":
        return tool.supplied(call, child.output)
    if child.skipped:
        return tool.failed(call, Failure(code="rejected", message=child.skipped))
    if child.error:
        message = f"The sub-agent {child.name} failed: {child.error.message}"
        return tool.failed(call, child.error.model_copy(update={"message": message}))
    return tool.failed(call, tool.stopped(child.interrupt)) if child.ended and child.interrupt else None


def _with_its_writes(run: RunState, child: Step, outcome: e.ToolOutcome) -> e.ToolOutcome:
    """Add a sub-agent's writes to its result, so that the parent knows of them whatever the sub-agent says."""
    if not (writes := run.ledger.describe_writes(child.path)):
        return outcome
    note = "\n\n".join(filter(None, [outcome.note, f"The sub-agent has ended. {prompts.writes_made(writes)}"]))
    return outcome.model_copy(update={"note": note})


def _question(run: RunState, step: Step, call: CallState, now: Instant) -> e.ReviewRequested:
    question, choices = call.arguments["question"], call.arguments.get("choices") or []
    return review.ask(
        run, step, now, Policy(), {"question": question, **({"choices": choices} if choices else {})},
        kind="question",
        message=question,
        options=("modify", "reject", "abort") if choices else ("modify", "approve", "reject", "abort"),
        effect=call.effect,
    )  # fmt: skip
