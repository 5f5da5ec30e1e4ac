"""The keyed-step engine: evaluates a team's strategy, and starts the steps that it asks for."""

from roundel_contracts.base import Instant
from roundel_contracts.definitions import Workflow
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_core.run import endings, members
from roundel_core.run.circumstances import Circumstances
from roundel_core.run.state import Next, Run, Step
from roundel_core.strategies import STRATEGIES
from roundel_core.strategies.keyed import Board, Done, Move, evaluate
from roundel_core.strategies.work import Task


def proceed(run: Run, step: Step, now: Instant, around: Circumstances) -> Next:
    if step.open_children:  # So a fan-out wakes its strategy once, not once for each member.
        return []
    if step.interrupt:
        stopped = [e.StrategyAnswered(request_seq=step.asking)] if step.asking else []
        return [*stopped, *endings.stop(step, step.interrupt, now)]
    if step.move:
        return _make(run, step, step.move, now, around)
    assert step.team and step.strategy
    if step.strategy not in STRATEGIES:
        return [] if step.asking else [e.StrategyRequested(strategy=step.strategy)]
    function = STRATEGIES[step.strategy][run.start.strategies[step.strategy]].function
    return _make(run, step, evaluate(function, board(run, step, now, around)), now, around)


def board(run: Run, step: Step, now: Instant, around: Circumstances) -> Board:
    assert step.team
    done = {key: _done(child) for key, child in step.children.items() if not child.redo}
    workflows = [name for name, each in run.start.definitions.items() if isinstance(each, Workflow)]
    task = Task(step.input, step.given).told(step.brief.note) if step.brief.note else Task(step.input, step.given)
    facts = members.facts(run, step, own=False)
    redoing = any(child.redo or child.attempt > 1 for child in step.children.values())
    return Board(
        step.run, step.path, now, step.team, step.seats, task, done, facts, run.start.tools, workflows, redoing,
        around.max_nesting, around.max_fan_out,
    )  # fmt: skip


def _done(child: Step) -> Done:
    assert child.member
    own_input = members.template(child.member, child.brief) is not None
    earlier = None if own_input or child.member.review else child.given
    return Done(child.index, child.input, members.result_of(child), own_input or child.edited, earlier)


def _named(run: Run, record: Event) -> Payload:
    """A strategy knows a handoff only by its step."""
    if isinstance(record.data, e.HandoffEvent) and record.step in run.handoffs:
        return record.data.model_copy(update={"id": run.handoffs[record.step].created.id})
    return record.data


def _make(run: Run, step: Step, move: Move, now: Instant, around: Circumstances) -> Next:
    if records := [event for id, events in move.records.items() if id not in step.recorded for event in events]:
        return [Event(_named(run, each), each.step or step.path, each.actor) for each in records]
    if move.result is None:
        return [
            event
            for each in move.assignments
            for event in members.start(run, step, each, now, most_items=around.max_fan_out)
        ]
    if move.result.error:
        return endings.fail(step, move.result.error, now, move.result.output)
    return [e.StepSucceeded(output=move.result.output)]
