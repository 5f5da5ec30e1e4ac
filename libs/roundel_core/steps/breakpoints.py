"""Stops a step for a person: before it begins, after its result, or when it fails."""

from typing import Any

from roundel_contracts.base import Failure, Instant, Json
from roundel_contracts.breakpoints import Stops
from roundel_contracts.events import Payload
from roundel_contracts.events import run as e
from roundel_contracts.policies import Policy
from roundel_contracts.reviews import Review
from roundel_core.agent.answers import confidence_of
from roundel_core.effects import review as reviews
from roundel_core.effects.tool import about_own_tool
from roundel_core.kernel.inputs import DecisionContext
from roundel_core.kernel.progress import AFTER_WORK_KINDS
from roundel_core.kernel.run import Next, RunState, Step
from roundel_core.review_policies import strictest
from roundel_core.steps import attempts, edits

_DECIDED_ALREADY = ("rejected", "review_expired", "budget_exceeded", "unknown_outcome", "unreviewed")
_ALL = ("approve", "reject", "retry", "modify", "abort")


def hold(run: RunState, step: Step, now: Instant, context: DecisionContext) -> Next | None:
    """Hold a step at a breakpoint, or apply the verdict on it. None if the step may work."""
    review = run.reviews[step.review] if step.review else None
    if review and review.status == "pending":
        return []
    if step.interrupt:
        return None
    if review:
        return [_by_verdict(run, step, review, now)]
    if step.checks.cleared:
        return None
    manual = [stops for at, stops in step.checks.breakpoints if _is_named(step, at, stops)]
    before = [stops for at, stops in step.checks.breakpoints if _applies(step, at, stops.before_task)]
    if not manual and not before:
        return None
    schema = (step.directives.own_tool or run.start.tools[step.name]).parameters if step.is_call else None
    schema = {"type": "array", "maxItems": context.max_fan_out} if step.is_for_each else schema
    return [
        _ask(
            run, step, now, [*before, *manual], {"name": step.name, "input": step.input, **about_own_tool(step)},
            kind="before_task" if before else "manual",
            message=f"May {step.path} begin?",
            **_offering(("approve", "reject", "modify", "abort"), schema, edits.terms_for_an_input(run, step)),
        )
    ]  # fmt: skip


def intercept(run: RunState, step: Step, next: Next, now: Instant) -> Next:
    """Replace a step's ending with a review, if a breakpoint asks for one."""
    match next:
        case [e.StepSucceeded(output=output)]:
            return _after_a_result(run, step, output, now) or next
        case [e.StepFailed(error=error)] if error.step == step.path and error.code not in _DECIDED_ALREADY:
            asking = [stops for _, stops in step.checks.breakpoints if stops.on_failure]
            if asking and not _stopping(step):
                message = f"{step.path} failed: {error.message} Approve to go on without it."
                context = {"error": error.model_dump()}
                return [_ask_after(run, step, now, asking, context, kind="on_failure", message=message)]
    return next


def _after_a_result(run: RunState, step: Step, output: Json, now: Instant) -> Next:
    always = [stops for at, stops in step.checks.breakpoints if _applies(step, at, stops.after_result)]
    watching = [stops for _, stops in step.checks.breakpoints if stops.on_low_confidence and step.kind != "team"]
    confidence = confidence_of(output) if watching else None
    doubting = [stops for stops in watching if confidence is not None and confidence < (stops.on_low_confidence or 0)]
    if not always and not doubting:
        return []
    if _stopping(step):  # Its work is done and cannot be called cancelled; but nobody has seen it.
        message = f"{step.path} was stopped before its result was reviewed."
        return [e.StepFailed(error=Failure(code="unreviewed", message=message, step=step.path))]
    kind, why = ("on_low_confidence", f" Its confidence is {confidence}.") if doubting else ("after_result", "")
    context = {"output": output, **({"confidence": confidence} if doubting else {})}
    message = f"Does the result of {step.path} stand?{why}"
    return [_ask_after(run, step, now, [*always, *doubting], context, kind=kind, message=message)]


def _by_verdict(run: RunState, step: Step, review: Review, now: Instant) -> Payload:
    refusal = reviews.refusal(review, step.path).model_copy(update={"step": step.path})
    failure = Failure(**review.context["error"]) if review.kind == "on_failure" else None
    if review.decision == "retry":
        return attempts.send_back(step, review, now)
    if review.decision == "modify":
        replaced = [] if failure else edits.holders_of(run, step, review.context["output"])
        return e.StepSucceeded(output=review.value, replaces=tuple(each.path for each in replaced))
    if failure and review.decision == "approve" and step.parent:
        return e.StepSkipped(reason=f"It failed, and a reviewer had the run go on: {failure.message}")
    if failure:
        return e.StepFailed(error=failure.model_copy(update={"retryable": False}), adopted=_adopted(step))
    if review.decision == "approve" and review.kind in AFTER_WORK_KINDS:
        return e.StepSucceeded(output=review.context["output"], adopted=_adopted(step))
    if review.decision == "reject" and review.status == "decided" and step.parent:
        return e.StepSkipped(reason=refusal.message)
    return e.StepFailed(error=refusal)


def _adopted(step: Step) -> str | None:
    return step.calls[0].adopted if step.is_call else None


def _stopping(step: Step) -> bool:
    """Whether a step is being stopped, other than by its own timeout, which is an ordinary failure."""
    return step.interrupt is not None and step.interrupt.code != "timeout"


def _applies(step: Step, at: str, setting: str | None) -> bool:
    return step.kind != "team" if setting == "every" else setting is not None and at == step.path


def _is_named(step: Step, at: str, stops: Stops) -> bool:
    if isinstance(stops.manual, bool):
        return stops.manual and at == step.path
    return step.path in stops.manual or step.id in stops.manual


def _ask_after(run: RunState, step: Step, now: Instant, asking: list[Stops], context: Json, **fields: Any) -> Payload:
    schema = step.agent.definition.output_schema if step.agent else None
    terms = edits.terms_for_an_output(run, step, context["output"]) if "output" in context else {}
    return _ask(run, step, now, asking, context, **_offering(_ALL, schema, terms), **fields)


def _offering(options: tuple[str, ...], schema: dict[str, Json] | None, terms: edits.Terms) -> dict[str, Json]:
    """Return a review's options and value schema. `modify` is dropped where an edit would not reach every use."""
    if terms and schema:
        terms = {"allOf": [*schema.get("allOf", ()), *terms["allOf"]]}
    return {
        "options": tuple(each for each in options if each != "modify" or terms is not None),
        "value_schema": (schema or {}) | terms if terms else schema,
    }


def _ask(run: RunState, step: Step, now: Instant, asking: list[Stops], context: Json, **fields: Any) -> Payload:
    policy = strictest([stops.review or Policy() for stops in asking])
    if policy is None:
        message = (
            f"Nobody could meet the policies of all the breakpoints at {step.path}. Give them approvers in common."
        )
        return e.StepFailed(error=Failure(code="denied", message=message, step=step.path))
    return reviews.ask(run, step, now, policy, context, **fields)
