"""What events do to a team: which of its members have run, and which are to run again."""

from roundel_contracts.definitions import PYTHON, Member, Team
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.reviews import Review
from roundel_core.kernel import guards
from roundel_core.kernel.handlers import on
from roundel_core.kernel.run import Roster, Run, Step, TeamState, Turn
from roundel_core.members import member_entries
from roundel_core.steps.team import python_state
from roundel_core.strategies import FOR_EACH
from roundel_core.strategies.order import MemberOrder
from roundel_core.strategies.tasks import MemberRef

_OF_THE_WHOLE = dict.fromkeys(("id", "for_each", "concurrency", "max_failures", "budget", "on_error"))


def arrange(run: Run, step: Step, settings: Team | Member) -> None:
    """Make a step a team; or, in a fork, bring one under new settings."""
    strategy = FOR_EACH if step.is_for_each else settings.strategy
    assert strategy
    roster = _roster(run, step, settings)
    team = step.team = step.team or TeamState(settings, strategy, roster, run.id)
    team.settings, team.strategy, team.roster, team.scheduler, team.decision = settings, strategy, roster, None, None
    team.code = (team.code or python_state.new_state(run, step)) if strategy == PYTHON else None


def member_started(team: TeamState, step: Step) -> None:
    turn = team.turns[step.key] = Turn(step, len(team.endings), len(team.endings))
    team.turns_by_id.setdefault(step.id, []).append(turn)
    team.open += 1
    if team.code:
        python_state.member_started(team.code, step)
    else:
        team.decision = None


def member_reopened(team: TeamState, step: Step) -> None:
    """A strategy that has had the member's result must come to it anew."""
    turn = team.turns[step.key]
    team.open, turn.began = team.open + 1, len(team.endings)
    if team.scheduler and step.key in team.scheduler.answered:
        team.scheduler = None
    turn.redo = False
    if team.code:
        python_state.member_reopened(team.code, step)
    else:
        team.decision = None


def member_ended(run: Run, team: TeamState, step: Step) -> None:
    turn = team.turns[step.key]
    team.endings.append(step.key)
    team.open, turn.ended = team.open - 1, len(team.endings)
    turn.first_ended = turn.first_ended or turn.ended
    turn.redo = step.kind == "review" and step.status == "skipped"  # It has sent work back, and will ask again.
    guards.note_end(run, team, step)
    if team.code:
        python_state.member_ended(team, team.code, step)


def start_again(run: Run, step: Step, team: TeamState, sent_back: Review | None) -> None:
    """Another attempt of a team keeps the members that finished, and marks those that are to run again."""
    team.scheduler = team.decision = None
    if step.is_for_each:
        _items_again(team, sent_back)
        return
    turns = [turn for turn in team.turns.values() if not turn.step.directives.compensates]
    last_start = max((turn.began for turn in turns), default=0)
    last_work = max((turn.began for turn in turns if turn.step.kind != "review"), default=0)
    for turn in turns:
        child = turn.step
        assert child.member
        # A failure that the team went past stands, since later steps and people have acted on it.
        reported = f"{step.attempt.failed_at}/".startswith(f"{child.path}/")
        in_the_way = (reported or turn.ended > last_start) and not child.member.optional
        turn.redo |= child.status == "cancelled" or bool(in_the_way and child.error and child.error.retryable)
        turn.redo |= run.ledger.was_undone_in(child.path)
        # Sent back, a team does the last of its work again, and asks again about that.
        if sent_back and turn.ended > last_work and (sent_back.kind != "on_failure" or child.status != "succeeded"):
            turn.redo, child.attempt.sent_back = True, sent_back
    # In a retry, a team that only optional members have failed would just fail again without them.
    if step.attempt.inherited and not any(turn.redo for turn in turns):
        for turn in turns:
            turn.redo = turn.ended > last_start and bool(turn.step.error and turn.step.error.retryable)
    step.attempt.inherited = False
    # A review is about what came before it. If that is done again, so is the review.
    first = min((turn.ended for turn in turns if turn.redo), default=len(team.endings) + 1)
    for turn in turns:
        turn.redo |= turn.step.kind == "review" and turn.began >= first
    team.code = team.code and python_state.start_again(team, team.code)


def _items_again(team: TeamState, sent_back: Review | None) -> None:
    """Sent back, a `for_each` does its failed items again; and if none failed, all."""
    failed = [turn for turn in team.turns.values() if turn.step.status in ("failed", "skipped")]
    for turn in team.turns.values():
        item = turn.step
        turn.redo, item.attempt.sent_back = (
            item.status == "cancelled" or bool(item.error and item.error.retryable),
            None,
        )
    for turn in (failed or team.turns.values()) if sent_back else ():
        turn.redo, turn.step.attempt.sent_back = True, sent_back


def _roster(run: Run, step: Step, settings: Team | Member) -> Roster:
    key = id(settings), FOR_EACH if step.is_for_each else step.options.on_error
    if key not in run.rosters:
        members = [_item_of(settings)] if step.is_for_each else _members_of(run, step, settings)
        run.rosters[key] = settings, Roster(members, {each.id: each for each in members}, MemberOrder(settings))
    return run.rosters[key][1]


def _item_of(settings: Team | Member) -> MemberRef:
    assert isinstance(settings, Member)
    spec, tolerant = settings.model_copy(update=_OF_THE_WHOLE), settings.max_failures is not None
    return MemberRef(None, "item", spec, optional=True, may_be_refused=tolerant)


def _members_of(run: Run, step: Step, settings: Team | Member) -> list[MemberRef]:
    members = []
    for index, place in enumerate(member_entries(settings)):
        spec, definition = place.member, run.definition_of(place.member)
        # A review is there to stop things, so it does not inherit its team's `on_error`.
        on_error = spec.on_error or (definition and definition.on_error) or (not spec.review and step.options.on_error)
        described = definition or run.start.tools.get(spec.called or "")
        about = described.description if described else ""
        # Beside a `strategy`, `on_error` may be meant only as the default of that team's members.
        its_own = spec.on_error == "continue" and (spec.strategy is None or spec.for_each is not None)
        members.append(MemberRef(index, place.id, spec, place.role, on_error == "continue", about, its_own))
    return members


@on(e.PlanCreated)
def _plan_created(run: Run, event: Event, data: e.PlanCreated) -> None:
    team = run.steps[event.step].team
    assert team
    team.recorded.add(data.id)
