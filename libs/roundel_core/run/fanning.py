"""`for_each`: one member over a list, so many at once. Each item that ends costs the same, however long the list."""

from itertools import chain, islice

from roundel_contracts.base import Failure, Instant, Json
from roundel_contracts.events import run as e
from roundel_core.run import endings, members
from roundel_core.run.state import Next, Run, Step, options_of
from roundel_core.strategies.work import Assignment, Seat, Task

CONCURRENCY = 50


def proceed(run: Run, step: Step, now: Instant, most_open: int) -> Next:
    assert step.fan and step.member
    most = _most_failures(run, step)
    given_up = most is not None and step.failures > most
    room = 0 if step.interrupt or given_up else _at_once(run, step, most_open) - step.open_children
    if due := list(islice(chain(map(int, step.due_again), range(len(step.children), len(step.input))), max(0, room))):
        return [event for index in due for event in _start(run, step, index, now)]
    if step.open_children:
        return []
    if step.interrupt:
        return endings.stop(step, step.interrupt, now)
    output = [_outcome(int(key), child) for key, child in step.children.items()]
    if given_up:
        errors = [Failure(**each["error"]) for each in output if each["error"]]
        first, retryable = errors[0], all(each.retryable for each in errors)
        message = f"{step.failures} items failed, and max_failures is {most}. The first: {first.message}"
        return endings.fail(step, Failure(code="too_many_failures", message=message, retryable=retryable), now, output)
    return [e.StepSucceeded(output=output)]


def _at_once(run: Run, step: Step, most_open: int) -> int:
    """Fan-outs inside each other multiply, so an inner one has only its share of what may be open."""
    above = run.team_of(step)
    while above:
        most_open //= min(_concurrency(above), len(above.input)) if above.fan else 1
        above = run.team_of(above)
    return min(_concurrency(step), max(1, most_open))


def _concurrency(step: Step) -> int:
    assert step.member
    return step.member.concurrency or CONCURRENCY


def _most_failures(run: Run, step: Step) -> int | None:
    """Going on past a rejection, or past a required gate, takes a word from the author."""
    assert step.fan and step.member
    if step.member.max_failures is not None:
        return step.member.max_failures
    gates = (*step.member_gates, *options_of(step.fan, run.definition_of(step.fan)).gates)
    return 0 if step.fan.review or step.balked or any(gate.required for gate in gates) else None


def _start(run: Run, step: Step, index: int, now: Instant) -> Next:
    assert step.fan
    item = step.input[index]
    brief = step.brief.model_copy(update={"written": None, "may_delegate": False}) if step.brief.note else None
    assignment = Assignment(
        Seat(None, str(index), step.fan), Task(item, brief=brief), str(index), f"it takes item {index}"
    )
    return [*members.start(run, step, assignment, now, {"item": item, "index": index})]


def _outcome(index: int, child: Step) -> dict[str, Json]:
    error = child.error or (Failure(code="rejected", message=child.skipped, step=child.path) if child.skipped else None)
    return {
        "index": index,
        "success": not error,
        "output": None if error else child.output,
        "error": error and error.model_dump(),
    }
