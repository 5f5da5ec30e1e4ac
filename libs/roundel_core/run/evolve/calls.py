"""Tool calls."""

from collections.abc import Iterator

from roundel_contracts.agent_options import Todo
from roundel_contracts.base import Instant, Json
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.ids import derived_id
from roundel_core.agent import wording
from roundel_core.agent.mind import Mind, TodoState
from roundel_core.run.evolve import spending
from roundel_core.run.evolve.handlers import on
from roundel_core.run.state import Call, Run, Step


def new_call(run: Run, step: Step, tool: str, id: str, arguments: Json) -> Call:
    step.effects += 1
    spec = (step.mind.tools if step.mind else run.start.tools).get(tool)
    effect = derived_id("eff", run.id, step.path, step.effects)
    before = () if step.mind else step.calls or run.steps.get(step.brief.retry_of, step).calls
    key = before[0].key if before else effect
    kind, in_run = (spec.effect, spec.in_run) if spec else (None, False)
    call = Call(effect, key, tool, id, arguments, kind, in_run, doubtful=run.restored)
    if run.precedents:
        find_precedent(run, step, call)
    return call


def find_precedent(run: Run, step: Step, call: Call) -> None:
    """One of another step is left for that step as well. A result that the fork was given is for its step alone."""
    spec = run.start.tools.get(call.tool)
    asked = _in_full(call.arguments, spec)
    of_its_tool = (it for it in run.precedents if it.tool == call.tool)
    same = [it for it in of_its_tool if any(_in_full(each, spec) == asked for each in it.arguments)]
    if call.precedent is None and (own := next((it for it in same if it.step == step.path), None)):
        run.precedents.remove(own)
        call.precedent = own
    call.precedent = call.precedent or next((it for it in same if it.outcome != "given"), None)


def _in_full(arguments: Json, spec: ToolSpec | None) -> Json:
    """A model may spell out a default at one time, and leave it out at another."""
    known = spec.parameters.get("properties") if spec else None
    if not isinstance(arguments, dict) or not isinstance(known, dict):
        return arguments
    return {key: it["default"] for key, it in known.items() if isinstance(it, dict) and "default" in it} | arguments


def _call(step: Step, effect: str) -> Call:
    for call in step.calls:
        if call.effect == effect:
            return call
    raise KeyError(effect)


@on(e.ToolRequested)
def _tool_requested(run: Run, event: Event, data: e.ToolRequested) -> None:
    step = run.steps[event.step]
    call = _call(step, data.effect)
    spending.release(step)
    if call.writes and not data.check_only:
        _mark_as_written(run, step)
    if step.accounts and call.request_seq is None:
        spending.begin_call(step, event.seq, None)
    call.status, call.request_seq, call.check_only = "requested", event.seq, data.check_only
    call.arguments, call.approval, call.review = data.arguments, data.approval, None
    run.requests[event.seq] = step, call


def _mark_as_written(run: Run, step: Step) -> None:
    for each in _and_above(run, step):
        each.wrote = True


def _and_above(run: Run, step: Step | None) -> Iterator[Step]:
    while step:
        yield step
        step = run.team_of(step)


@on(e.ToolHeld)
def _tool_held(run: Run, event: Event, data: e.ToolHeld) -> None:
    step, _ = run.requests.pop(data.request_seq)
    _call(step, data.effect).status = "ready"


@on(e.ToolAdmitted)
def _tool_admitted(run: Run, event: Event, data: e.ToolAdmitted) -> None:
    step, _ = run.requests.pop(data.request_seq)
    call = _call(step, data.effect)
    call.status, call.stages = "admitted", data.stages


@on(e.ToolCompleted, e.ToolFailed)
def _tool_ended(run: Run, event: Event, data: e.ToolCompleted | e.ToolFailed) -> None:
    step = run.steps[event.step]
    call = _call(step, data.effect)
    run.requests.pop(data.request_seq or 0, None)
    call.status, call.outcome = "done", data
    if isinstance(data, e.ToolFailed) and data.error.code == "unknown_outcome":
        for holder in _and_above(run, step):
            holder.in_doubt = True
    if call.precedent and call.writes:  # A fork need not have sent it, for its parent did.
        _mark_as_written(run, step)
    if (before := call.precedent) and before.step == step.path and not (data.adopted and before.outcome != "failed"):
        run.precedents.append(before.model_copy(update={"sent": False}))  # It stands in the way of the next such call.
    if step.mind:
        call.reply = wording.reply(call.id, data)
        if all(each.reply for each in step.calls):
            for each in step.calls:
                _take_in(step.mind, each, event.time)
            step.calls = []


def _take_in(mind: Mind, call: Call, now: Instant) -> None:
    assert call.reply
    mind.conversation.add(call.reply)
    mind.operations += 1
    mind.failed_operations += call.reply.is_error
    mind.repeats = mind.repeats + 1 if mind.last_call == (call.tool, call.arguments) else 1
    mind.last_call = call.tool, call.arguments
    if call.in_run and call.tool == "todo" and not call.reply.is_error:
        before, mind.todos = mind.todos, {}
        for todo in map(Todo.model_validate, call.arguments["items"]):
            old = before.get(todo.text)
            mind.todos[todo.text] = old if old and old.status == todo.status else TodoState(todo.status, now)
