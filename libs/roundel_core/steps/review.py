"""A `review:` member. Approve passes the previous output on, modify replaces it, and retry has it made again."""

from roundel_contracts.base import Instant, Json
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.policies import Policy
from roundel_core.effects.review import ask, refusal
from roundel_core.kernel.run import Next, RunState, Step
from roundel_core.steps import attempts, edits
from roundel_values.json_values import as_text


def proceed(run: RunState, step: Step, now: Instant) -> Next:
    if step.interrupt:
        return attempts.stop(step, step.interrupt, now)
    if step.review is None:
        return [_ask(run, step, now)]
    review = run.reviews[step.review]
    match review.decision:
        case None:
            return []
        case "approve":
            return [e.StepSucceeded(output=review.context["output"])]
        case "modify":
            replaced = edits.holders_of(run, step, review.context["output"])
            return [e.StepSucceeded(output=review.value, replaces=tuple(each.path for each in replaced))]
        case "retry":
            previous = run.steps[step.given[-1]]
            sent_back = Event(attempts.send_back(previous, review, now), previous.path)
            return [sent_back, e.StepSkipped(reason="It will ask again.")]
        case _:
            return attempts.fail(step, refusal(review, "this"), now)


def _ask(run: RunState, step: Step, now: Instant) -> Payload:
    assert step.member
    previous = run.steps[step.given[-1]] if step.given else None
    policy = step.member.spec.policy or Policy()
    policy = policy.model_copy(update={"timeout_seconds": policy.timeout_seconds or step.options.timeout_seconds})
    redoable = step.directives.may_retry and previous and previous.parent == step.parent and previous.kind != "review"
    shown = previous.passed_on if previous else _handed(run.steps[step.parent], step)
    terms = None if isinstance(step.directives.shown, dict) else edits.terms_for_an_output(run, step, shown)
    if step.directives.asked:  # Only the code knows what it does with an edit.
        shown, terms = step.directives.shown, step.directives.output_schema
    offered = {"approve": True, "reject": True, "retry": redoable, "modify": terms is not None, "abort": True}
    return ask(
        run, step, now, policy, {"output": shown},
        kind="manual",
        message=as_text(step.input),
        options=tuple(decision for decision in offered if offered[decision]),
        value_schema=terms or None,
    )  # fmt: skip


def _handed(team: Step, step: Step) -> Json:
    """Return the value that a review shows when no step precedes it."""
    if step.directives.shown is not None:
        return step.directives.shown
    return team.input[int(step.key)] if team.is_for_each else team.input
