"""What a team does next: its strategy or workflow code is woken, and the members that it asks for are started."""

import weakref
from dataclasses import replace

from roundel_contracts.activations import Command, WorkflowDecision
from roundel_contracts.base import Instant, Json
from roundel_contracts.definitions import PYTHON, Member
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.events.waits import SignalReceived
from roundel_contracts.handoffs import StepDirectives
from roundel_core.kernel import facts
from roundel_core.kernel.inputs import DecisionContext
from roundel_core.kernel.run import Next, RunState, Step, TeamState
from roundel_core.kernel.scheduler import Scheduler
from roundel_core.kernel.workflow_state import WorkflowState
from roundel_core.limits import ITEMS_AT_ONCE
from roundel_core.steps import attempts, budgets, creation
from roundel_core.steps.team import members
from roundel_core.steps.team.evolve import NO_LONGER_WANTED
from roundel_core.strategies import FOR_EACH, STRATEGIES
from roundel_core.strategies.tasks import Assignment, MemberRef, Result, Task
from roundel_core.strategies.team import AsyncTeam, StrategyDecision, TeamLog, changed
from roundel_core.validation.fan_out_limits import MemberCount, most_members


def proceed(run: RunState, step: Step, team: TeamState, now: Instant, context: DecisionContext) -> Next:
    """Advance a team. It never ends while a member is open, and starts no more once its strategy has a result."""
    if step.interrupt:
        return [] if team.open else attempts.stop(step, step.interrupt, now)
    if team.code:
        return _proceed_as_workflow(run, step, team, team.code, now, context)
    if team.strategy in STRATEGIES:
        decision = _of_a_built_in(run, step, team, now, context)
    elif team.open or step.awaits("activation"):  # A user's strategy waits for all that it asked for.
        return []
    elif not isinstance(team.decision, StrategyDecision):
        return [e.StrategyRequested(strategy=team.strategy)]
    else:
        decision = _unless_refused(team.decision, _first_refusal(team))
    if decision.records:
        return [Event(_named(run, each), each.step or step.path, each.actor) for each in decision.records]
    if decision.result is None:
        return [it for each in decision.assignments for it in members.start(run, step, each, now, context)]
    if team.open:
        return []
    if decision.result.error:
        return attempts.fail(step, decision.result.error, now, decision.result.output)
    return [e.StepSucceeded(output=decision.result.output)]


def _of_a_built_in(
    run: RunState, step: Step, team: TeamState, now: Instant, context: DecisionContext
) -> StrategyDecision:
    def ended_at(key: str) -> int | None:
        turn = team.turns.get(key)
        return turn.ended if turn and turn.step.ended and not turn.redo else None

    is_new, scheduler = team.scheduler is None, team.scheduler or _scheduler(run, step, team, now, context)
    team.scheduler, scheduler.log.now = scheduler, now
    scheduler.advance(team.endings, ended_at, lambda key: facts.result_of(step.children[key]))
    if is_new and team.run != run.id and (key := _not_asked_again(team, scheduler)):
        scheduler.result = changed(team.strategy, key)
    records = scheduler.log.records = {id: it for id, it in scheduler.log.records.items() if id not in team.recorded}
    turns = team.turns
    scheduler.to_start = [it for it in scheduler.to_start if it.key not in turns or turns[it.key].redo]
    decision = StrategyDecision(scheduler.to_start, scheduler.result, [it for each in records.values() for it in each])
    return _unless_refused(decision, scheduler.refusal)


def _scheduler(run: RunState, step: Step, team: TeamState, now: Instant, context: DecisionContext) -> Scheduler:
    """Start a built-in strategy. The scheduler refers to the run weakly, since a cycle would delay freeing it."""
    answered: set[str] = set()
    held, path = weakref.proxy(run), step.path

    def known(previous: Result | None) -> dict[str, Json]:
        found = facts.inside(held, held.steps[path], own=answered.__contains__)
        if previous:
            source = held.steps.get(previous.step)
            found["output"] = found["steps"].output_of(source) if source else previous.output
        return found

    about = facts.strategy_context(run, step, context)
    if step.is_for_each:
        about = replace(about, settings=_for_each_settings(run, step, team, context))
    scheduler = Scheduler(team.strategy, TeamLog(now, known, lambda it: held.steps[it.step].input), answered=answered)
    strategy = STRATEGIES[team.strategy][about.version].function
    scheduler.begin(strategy(AsyncTeam(about, scheduler.log), about.task), team.endings)
    return scheduler


def starts_a_team(event: Event) -> bool:
    return type(event.data) is e.StepStarted and event.data.kind == "team" and event.data.attempt == 1


class StartCount:
    """Counts the steps that one input is sure to start, so that too many are refused before their events are made."""

    def __init__(self, run: RunState, context: DecisionContext) -> None:
        self._run, self._context, self._count = run, context, MemberCount(run.start.definitions)
        self._total = 0
        self._expected: dict[str, int] = {}
        """The part of the total that each new team has yet to start, by path."""

    def admits(self, step: Step, team: TeamState, events: list[Event]) -> bool:
        """Add the members that a team starts with these events, and those inside them. False if that is too many."""
        self._total += sum(type(it.data) is e.StepStarted for it in events) - self._expected.pop(step.path, 0)
        room = _room(self._run, step, self._context) // _items_at_once(step, team)
        for event in filter(starts_a_team, events):
            data = event.data
            assert isinstance(data, e.StepStarted)
            spec = (data.brief and data.brief.written) or team.roster.members[data.member or 0].spec
            if spec.for_each is not None:
                inside = self._count.for_items(spec, len(data.input), room) if data.input else 0
            else:
                inside = self._count.below(spec, room, 0)
            self._total, self._expected[event.step] = self._total + inside, inside
        return self._total <= most_members(self._context.max_fan_out)


def _items_at_once(step: Step, team: TeamState) -> int:
    if step.is_for_each and isinstance(team.settings, Member):
        return min(team.settings.concurrency or ITEMS_AT_ONCE, len(step.input))
    return 1


def _room(run: RunState, step: Step, context: DecisionContext) -> int:
    """Return a step's share of the items that may be open at once. Nested fan-outs multiply, so they divide it."""
    room = context.max_fan_out
    for outer, around, _ in run.teams_around(step):
        room //= _items_at_once(outer, around)
    return room


def _for_each_settings(run: RunState, step: Step, team: TeamState, context: DecisionContext) -> Member:
    settings, room = team.settings, _room(run, step, context)
    assert isinstance(settings, Member)
    update = {"concurrency": min(settings.concurrency or ITEMS_AT_ONCE, max(1, room))}
    if FOR_EACH not in run.start.strategies and settings.max_failures is None:
        # Such a run began when items could fail by default, unless a gate bore on them, and it ends as it began.
        item = team.roster.members[0].spec
        gates = (*team.gates, *creation.options_of(item, run.definition_of(item)).gates)
        update["max_failures"] = 0 if any(gate.required for gate in gates) else len(step.input)
    return settings.model_copy(update=update)


def _not_asked_again(team: TeamState, scheduler: Scheduler) -> str | None:
    """An inherited step that the strategy, under a fork's definitions, no longer asks of the same member."""
    redoing = any(turn.redo or turn.step.attempt.number > 1 for turn in team.turns.values())
    for key, turn in team.turns.items():
        asked, had = scheduler.asked.get(key), turn.step.member
        if turn.step.directives.compensates:
            continue
        if not redoing if asked is None else had and _differ(asked.member.spec, had.spec):
            return key
    return None


def _differ(one: Member, other: Member) -> bool:
    return (one.kind, one.for_each is None) != (other.kind, other.for_each is None)


def _first_refusal(team: TeamState) -> Result | None:
    ended = ((turn.step.member, facts.result_of(turn.step)) for turn in team.turns.values() if not turn.redo)
    return next((result for member, result in ended if member and result.refused and member.stops(result)), None)


def _unless_refused(decision: StrategyDecision, refusal: Result | None) -> StrategyDecision:
    """Replace a strategy's decision with a refusal, so that no strategy can go on past one."""
    if refusal is None or (decision.result and decision.result.error):
        return decision
    return StrategyDecision(result=refusal)


def _named(run: RunState, record: Event) -> Payload:
    """Fill in the id of a handoff that a strategy knows only by its step."""
    if isinstance(record.data, e.HandoffEvent) and record.step in run.handoffs:
        return record.data.model_copy(update={"id": run.handoffs[record.step].created.id})
    return record.data


def _proceed_as_workflow(
    run: RunState, step: Step, team: TeamState, code: WorkflowState, now: Instant, context: DecisionContext
) -> Next:
    """Advance a Python workflow. Cancelled steps end first, so that an abandoned review guards what follows."""
    if isinstance(decision := team.decision, WorkflowDecision):
        again = [Event(attempts.next_attempt(step.children[key], now), step.children[key].path) for key in code.again]
        cancelled = (step.children[code.keys[number]] for number in decision.cancels if number < len(code.keys))
        if unwanted := [each for each in cancelled if not each.ended or each.key in code.again]:
            untold = (each for each in unwanted if each.ended or not each.interrupt)
            return [*again, *(Event(e.StepInterrupted(cause=NO_LONGER_WANTED), each.path) for each in untold)]
        if new := again + _starts(run, step, code, decision, now, context):
            return [*new]
        if decision.done and team.open:
            return []
        if decision.done and any(_took_a_signal(step, code, number) for number in decision.cancels):
            return [e.StrategyRequested(strategy=PYTHON)]  # So that the code gives it back.
        if decision.done and decision.error:
            return attempts.fail(step, decision.error, now)
        if decision.done:
            return [e.StepSucceeded(output=decision.output)]
    is_due = code.seen < len(code.ended) or not team.open
    return [e.StrategyRequested(strategy=PYTHON)] if is_due and not step.awaits("activation") else []


def _took_a_signal(step: Step, code: WorkflowState, number: int) -> bool:
    return isinstance(step.children[code.keys[number]].woken_by, SignalReceived)


def _starts(
    run: RunState, step: Step, code: WorkflowState, decision: WorkflowDecision, now: Instant, context: DecisionContext
) -> list[Event]:
    """Start a decision's commands, up to one that an earlier command guards. One already cancelled does no work."""
    assert step.team
    events, begun = list[Event](), len(code.keys)
    for nth, command in enumerate(decision.commands[begun - decision.first :]):
        if any(number >= begun for number in command.guarded_by):
            break
        assignment = _assignment(run, step, code, command, len(step.team.turns) + nth + 1)
        events += (started := members.start(run, step, assignment, now, context))
        if begun + nth in decision.cancels and not isinstance(started[-1].data, e.StepFailed):
            events.append(Event(e.StepInterrupted(cause=NO_LONGER_WANTED), started[-1].step))
    else:  # Nothing else would tell the code of what has ended during its activation, until one of these ends.
        events += (
            [Event(e.StrategyRequested(strategy=PYTHON), step.path)] if events and code.seen < len(code.ended) else []
        )
    return events


def proceed_as_function(run: RunState, step: Step, now: Instant) -> Next:
    """Advance a `ctx.step`. It only reads, so its function can run again until it has answered."""
    if step.interrupt:
        return attempts.stop(step, step.interrupt, now)
    if step.effects:
        return []
    held = budgets.refusal(run, step, {"steps": 1}, now)
    return [e.StrategyRequested(strategy=PYTHON)] if held is None else held


def _assignment(run: RunState, step: Step, code: WorkflowState, command: Command, nth: int) -> Assignment:
    """Convert a command. A second try, or a step that a retry dropped, counts as model-chosen, so repeats ask first."""
    spec: dict[str, Json]
    match command.kind:
        case "call":
            plugin, _, name = command.name.rpartition(".")
            spec = {"plugin": plugin, "action": name} if plugin else {"tool": name}
        case "run":
            spec = {run.start.definitions[command.name].kind: command.name}
        case "review":
            spec = {"review": "review", "policy": command.policy}
        case "sleep":
            spec = {"sleep": 1}
        case "wait":
            spec = {"wait": command.name, "timeout_seconds": command.timeout_seconds}
        case "step" | "model":
            spec = {"function": command.name}
        case "undo":
            spec = {"strategy": "sequential"}
    member = Member(**spec)
    key = f"{nth}-{'undo' if command.kind == 'undo' else member.name}"
    directives = StepDirectives(
        asked=command.asked,
        written=member,
        shown=command.value,
        output_schema=command.output_schema,
        guarded_by=tuple(step.children[code.keys[number]].path for number in command.guarded_by),
        by_model=code.dropped_steps or command.after_giving_up or command.own_tool is not None,
        own_tool=command.own_tool,
        own_model=command.own_model,
        undoes_saga=int(command.name) if command.kind == "undo" else None,
    )
    task = Task(command.input, directives=directives)
    return Assignment(MemberRef(None, key, member), task, key, f"{command.asked.where} asks for it")
