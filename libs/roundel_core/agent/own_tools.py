"""`task`, `todo` and `ask_human`. A worker has checked and allowed the call, and the run carries it out."""

from roundel_contracts.agent_options import Todo
from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.policies import Policy
from roundel_contracts.problems import unknown
from roundel_contracts.reviews import Review
from roundel_contracts.values import as_text
from roundel_core.run import handoffs, outcomes, reviews
from roundel_core.run.circumstances import Circumstances
from roundel_core.run.state import Call, Next, Run, Step, options_of
from roundel_core.strategies.work import Task


def proceed(run: Run, step: Step, call: Call, now: Instant, around: Circumstances) -> Next:
    if call.child:
        return _result_of(run.steps[call.child], call)
    if step.interrupt:
        return [outcomes.failed(call, outcomes.cancelled(step.interrupt))]
    match call.tool:
        case "task":
            return _task(run, step, call, around.max_nesting)
        case "ask_human":
            return [_question(run, step, call, now)]
        case _:
            todos = [Todo.model_validate(item) for item in call.arguments["items"]]
            listed = "\n".join(f"[{todo.status}] {todo.text}" for todo in todos)
            return [outcomes.supplied(call, listed or "The list is empty.")]


def answer(call: Call, question: Review) -> e.ToolOutcome:
    if question.decision == "modify":
        more = f"\n\n{question.feedback}" if question.feedback else ""
        return outcomes.supplied(call, as_text(question.value) + more)
    if question.decision == "approve":
        return outcomes.supplied(call, question.feedback or "Yes.")
    return outcomes.failed(call, reviews.refusal(question, "the question"))


def _task(run: Run, step: Step, call: Call, max_nesting: int) -> Next:
    assert step.mind
    name, prompt = call.arguments["agent"], call.arguments["prompt"]
    known = [agent.name for agent in run.roster(step.mind.agent)]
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
        options_of(None, run.start.definitions[name]),
    )
    started = e.StepStarted(kind="agent", name=name, input=prompt, effect=call.effect)
    return [Event(data, path) for data in (created, e.HandoffAccepted(id=created.id), started)]


def _result_of(child: Step, call: Call) -> Next:
    if child.status == "succeeded":
        return [outcomes.supplied(call, child.output)]
    if child.skipped:
        return [outcomes.failed(call, Failure(code="rejected", message=child.skipped))]
    if child.error:
        message = f"The sub-agent {child.name} failed: {child.error.message}"
        return [outcomes.failed(call, child.error.model_copy(update={"message": message}))]
    return [outcomes.failed(call, outcomes.cancelled(child.interrupt))] if child.ended and child.interrupt else []


def _question(run: Run, step: Step, call: Call, now: Instant) -> e.ReviewRequested:
    question, choices = call.arguments["question"], call.arguments.get("choices") or []
    return reviews.ask(
        run, step, now, Policy(), {"question": question, **({"choices": choices} if choices else {})},
        kind="question",
        message=question,
        options=("modify", "reject", "abort") if choices else ("modify", "approve", "reject", "abort"),
        effect=call.effect,
    )  # fmt: skip
