"""`task`, `todo` and `ask_human`. A worker has checked and allowed the call, and the run carries it out."""

from roundel_contracts.agent_options import Todo
from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.policies import Policy
from roundel_core.agent import wording
from roundel_core.effects import outcomes, review
from roundel_core.error_messages import unknown
from roundel_core.kernel.call import Call
from roundel_core.kernel.context import DecisionContext
from roundel_core.kernel.run import Next, Run, Step
from roundel_core.steps import creation, handoffs
from roundel_core.steps.agent.evolve import sub_agents_of
from roundel_core.strategies.tasks import Task


def proceed(run: Run, step: Step, now: Instant, context: DecisionContext) -> Next:
    """Take the first of a turn's admitted calls further that can be."""
    moves = (_carry_out(run, step, call, now, context) for call in step.calls if call.status == "admitted")
    return next(filter(None, moves), [])


def _carry_out(run: Run, step: Step, call: Call, now: Instant, context: DecisionContext) -> Next:
    if call.child:
        child = run.steps[call.child]
        return [_with_its_writes(run, child, outcome)] if (outcome := _result_of(child, call)) else []
    if step.interrupt:
        return [outcomes.failed(call, outcomes.stopped(step.interrupt))]
    match call.tool:
        case "task":
            return _task(run, step, call, context.max_nesting)
        case "ask_human":
            return [_question(run, step, call, now)]
        case _:
            todos = [Todo.model_validate(item) for item in call.arguments["items"]]
            listed = "\n".join(f"[{todo.status}] {todo.text}" for todo in todos)
            return [outcomes.supplied(call, listed or "The list is empty.")]


def _task(run: Run, step: Step, call: Call, max_nesting: int) -> Next:
    assert step.agent
    name, prompt = call.arguments["agent"], call.arguments["prompt"]
    known = [agent.name for agent in sub_agents_of(run, step.agent.definition)]
    if name not in known:
        return [outcomes.failed(call, Failure(code="unknown_agent", message=unknown("agent", name, known)))]
    if step.depth >= max_nesting:
        message = f"Sub-agents nest at most {max_nesting} deep (ROUNDEL_MAX_NESTING). Do this yourself."
        return [outcomes.failed(call, Failure(code="too_deep", message=message))]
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


def _result_of(child: Step, call: Call) -> e.ToolOutcome | None:
    if child.status == "succeeded":
        return outcomes.supplied(call, child.output)
    if child.skipped:
        return outcomes.failed(call, Failure(code="rejected", message=child.skipped))
    if child.error:
        message = f"The sub-agent {child.name} failed: {child.error.message}"
        return outcomes.failed(call, child.error.model_copy(update={"message": message}))
    return outcomes.failed(call, outcomes.stopped(child.interrupt)) if child.ended and child.interrupt else None


def _with_its_writes(run: Run, child: Step, outcome: e.ToolOutcome) -> e.ToolOutcome:
    """The parent decides what happens next, so it is told what has been done, whatever the sub-agent says."""
    if not (writes := run.ledger.told(child.path)):
        return outcome
    note = "\n\n".join(filter(None, [outcome.note, f"The sub-agent has ended. {wording.writes_made(writes)}"]))
    return outcome.model_copy(update={"note": note})


def _question(run: Run, step: Step, call: Call, now: Instant) -> e.ReviewRequested:
    question, choices = call.arguments["question"], call.arguments.get("choices") or []
    return review.ask(
        run, step, now, Policy(), {"question": question, **({"choices": choices} if choices else {})},
        kind="question",
        message=question,
        options=("modify", "reject", "abort") if choices else ("modify", "approve", "reject", "abort"),
        effect=call.effect,
    )  # fmt: skip
