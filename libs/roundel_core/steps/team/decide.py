"""What a team does next: its strategy is woken, and the members that it asks for are started."""

import weakref
from dataclasses import replace

from roundel_contracts.base import Instant, Json
from roundel_contracts.definitions import Member
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_core.kernel import facts
from roundel_core.kernel.context import DecisionContext
from roundel_core.kernel.run import Next, Run, Step, TeamState
from roundel_core.kernel.scheduler import Scheduler
from roundel_core.limits import ITEMS_AT_ONCE
from roundel_core.steps import creation, endings
from roundel_core.steps.team import members, python_workflow
from roundel_core.strategies import FOR_EACH, STRATEGIES
from roundel_core.strategies.tasks import Result
from roundel_core.strategies.team import AsyncTeam, StrategyDecision, TeamLog, changed
from roundel_core.validation.fan_out_limits import MemberCount


def proceed(run: Run, step: Step, team: TeamState, now: Instant, context: DecisionContext) -> Next:
    """A team never ends while a member is open, and starts no more once its strategy has a result."""
    if step.interrupt:
        return [] if team.open else endings.stop(step, step.interrupt, now)
    if team.code:
        return python_workflow.proceed(run, step, team, team.code, now, context)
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
        return endings.fail(step, decision.result.error, now, decision.result.output)
    return [e.StepSucceeded(output=decision.result.output)]


def _of_a_built_in(run: Run, step: Step, team: TeamState, now: Instant, context: DecisionContext) -> StrategyDecision:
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


def _scheduler(run: Run, step: Step, team: TeamState, now: Instant, context: DecisionContext) -> Scheduler:
    """The run holds it, so it holds the run weakly: a cycle would stay in memory until a full collection."""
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


def started_by_its_list(run: Run, step: Step, team: TeamState, context: DecisionContext) -> int:
    """How many steps a `for_each` is about to start, if validation could not know: its list came from a reference."""
    if not (step.member and isinstance(step.member.spec.for_each, str) and step.input) or team.turns:
        return 0
    return MemberCount(run.start.definitions).for_items(step.member.spec, len(step.input), _room(run, step, context))


def _room(run: Run, step: Step, context: DecisionContext) -> int:
    """Fan-outs inside each other multiply, so an inner one has only its share of what may be open."""
    room = context.max_fan_out
    for outer, around, _ in run.teams_around(step):
        if outer.is_for_each and isinstance(around.settings, Member):
            room //= min(around.settings.concurrency or ITEMS_AT_ONCE, len(outer.input))
    return room


def _for_each_settings(run: Run, step: Step, team: TeamState, context: DecisionContext) -> Member:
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
    """No strategy goes on past a refusal, whether or not it thought to look."""
    if refusal is None or (decision.result and decision.result.error):
        return decision
    return StrategyDecision(result=refusal)


def _named(run: Run, record: Event) -> Payload:
    """A strategy knows a handoff only by its step."""
    if isinstance(record.data, e.HandoffEvent) and record.step in run.handoffs:
        return record.data.model_copy(update={"id": run.handoffs[record.step].created.id})
    return record.data
