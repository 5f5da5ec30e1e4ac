"""Applies events to a team: which members have run or must run again, and a Python workflow's history."""

from dataclasses import replace

from roundel_contracts.activations import StepEnding, WorkflowStart
from roundel_contracts.base import Failure, Instant
from roundel_contracts.definitions import PYTHON, Member, Team
from roundel_contracts.earlier_calls import EarlierCall
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.reviews import Review
from roundel_core.kernel import write_gate
from roundel_core.kernel.run import CANCELLED, MemberRun, Roster, RunState, Step, TeamState, on
from roundel_core.kernel.workflow_state import WorkflowEdit, WorkflowState
from roundel_core.members import member_entries
from roundel_core.strategies import FOR_EACH
from roundel_core.strategies.order import MemberOrder
from roundel_core.strategies.tasks import MemberRef

_OF_THE_WHOLE = dict.fromkeys(("id", "for_each", "concurrency", "max_failures", "budget", "on_error"))


def arrange(run: RunState, step: Step, settings: Team | Member) -> None:
    """Give a step its team state or, in a fork, put that state under new settings."""
    strategy = FOR_EACH if step.is_for_each else settings.strategy
    assert strategy
    roster = _roster(run, step, settings)
    team = step.team = step.team or TeamState(settings, strategy, roster, run.id)
    team.settings, team.strategy, team.roster, team.scheduler, team.decision = settings, strategy, roster, None, None
    team.code = (team.code or new_workflow_state(run, step)) if strategy == PYTHON else None


def member_started(team: TeamState, step: Step) -> None:
    turn = team.turns[step.key] = MemberRun(step, len(team.endings), len(team.endings))
    team.turns_by_id.setdefault(step.id, []).append(turn)
    team.open += 1
    if not team.code:
        team.decision = None
    elif step.directives.asked:
        team.code.add(step.key, step.directives.asked)


def member_reopened(team: TeamState, step: Step) -> None:
    """Reopen a member. A strategy that has already seen its result is rebuilt."""
    turn = team.turns[step.key]
    team.open, turn.began = team.open + 1, len(team.endings)
    if team.scheduler and step.key in team.scheduler.answered:
        team.scheduler = None
    turn.redo = False
    if not team.code:
        team.decision = None
    elif step.key in team.code.again:
        team.code.again.remove(step.key)


def member_ended(run: RunState, team: TeamState, step: Step) -> None:
    turn = team.turns[step.key]
    team.endings.append(step.key)
    team.open, turn.ended = team.open - 1, len(team.endings)
    turn.first_ended = turn.first_ended or turn.ended
    turn.redo = step.kind == "review" and step.status == "skipped"  # It has sent work back, and will ask again.
    write_gate.note_end(run, team, step)
    if team.code:
        _record_ending(team, team.code, step)


def start_again(run: RunState, step: Step, team: TeamState, sent_back: Review | None) -> None:
    """Begin a team's next attempt: keep the members that finished, and mark those that must run again."""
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
    team.code = team.code and _rewind_workflow(team, team.code)


def _items_again(team: TeamState, sent_back: Review | None) -> None:
    """Mark a `for_each`'s items to run again. If it was sent back, those are the failed ones, or all if none failed."""
    failed = [turn for turn in team.turns.values() if turn.step.status in ("failed", "skipped")]
    for turn in team.turns.values():
        item = turn.step
        turn.redo, item.attempt.sent_back = (
            item.status == "cancelled" or bool(item.error and item.error.retryable),
            None,
        )
    for turn in (failed or team.turns.values()) if sent_back else ():
        turn.redo, turn.step.attempt.sent_back = True, sent_back


def _roster(run: RunState, step: Step, settings: Team | Member) -> Roster:
    key = id(settings), FOR_EACH if step.is_for_each else step.options.on_error
    if key not in run.rosters:
        members = [_item_of(settings)] if step.is_for_each else _members_of(run, step, settings)
        run.rosters[key] = settings, Roster(members, {each.id: each for each in members}, MemberOrder(settings))
    return run.rosters[key][1]


def _item_of(settings: Team | Member) -> MemberRef:
    assert isinstance(settings, Member)
    spec, tolerant = settings.model_copy(update=_OF_THE_WHOLE), settings.max_failures is not None
    return MemberRef(None, "item", spec, optional=True, may_be_refused=tolerant)


def _members_of(run: RunState, step: Step, settings: Team | Member) -> list[MemberRef]:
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
def _plan_created(run: RunState, event: Event, data: e.PlanCreated) -> None:
    team = run.steps[event.step].team
    assert team
    team.recorded.add(data.id)


NO_LONGER_WANTED = Failure(code=CANCELLED, message="Its workflow no longer waits for it.")


def new_workflow_state(run: RunState, step: Step) -> WorkflowState:
    about = {"workspace": run.start.workspace, "started_by": run.started_by, "metadata": run.start.metadata}
    where = {"workflow": step.name, "run": run.id, "step": step.path}
    return WorkflowState(WorkflowStart(input=step.input, at=step.started_at, **where, **about))


def _record_ending(team: TeamState, code: WorkflowState, step: Step) -> None:
    if (number := code.numbers.get(step.key)) is None:
        return
    assert step.ended_at
    error = step.error
    if step.status != "succeeded" and error is None:
        error = Failure(code="rejected", message=step.skipped) if step.skipped else NO_LONGER_WANTED
        error = error.model_copy(update={"step": step.path})
    rejected = error is not None and (error.code in ("rejected", "review_expired") or write_gate.was_refused(step))
    rejected &= not (step.is_call and error is not None and error.code in write_gate.GATE_REFUSALS)
    how = {"output": step.output, "error": error, "rejected": rejected, "guards": step.key in team.unpassed}
    if step.model_call and isinstance(answer := step.model_call.outcome, e.ModelCompleted):
        how["output"] = answer.message.model_dump(mode="json")
    elif step.directives.own_tool and step.calls and step.calls[0].outcome:
        how["note"] = step.calls[0].outcome.note
    code.ended.append(StepEnding(number=number, at=step.ended_at, **how))


def note_edit(run: RunState, step: Step, review: Review, now: Instant) -> None:
    """Record an edit inside a Python workflow. It cannot reach variables, so the gate watches for the old value."""
    part = "arguments" if review.kind == "tool_approval" else "input" if "input" in review.context else "output"
    if part not in review.context or not any(team.code for _, team, _ in run.teams_around(step)):
        return
    if (before := review.context[part]) != review.value:
        about = {"run": run.id, "effect": review.id, "key": review.id, "step": step.path, "tool": step.name}
        told = EarlierCall(**about, arguments=(before, review.value), time=now, sent=False, outcome="edited")
        of_a_model, asked = (
            part == "arguments" and (not step.is_call or step.directives.own_tool is not None),
            step.directives.asked,
        )
        reaches = of_a_model or (part == "output" and not (asked and asked.keeps_original))
        run.ledger.edits.append(WorkflowEdit.of(told, reaches_the_code=reaches))


def _rewind_workflow(team: TeamState, code: WorkflowState) -> WorkflowState:
    """Cut a workflow's history before the first step that must run again. The code asks anew for the rest."""
    turns = [team.turns[key] for key in code.keys]
    cut = min((turn.ended for turn in turns if turn.redo), default=len(team.endings) + 1)
    kept = replace(code, keys=[], numbers={}, asked=[], ended=[], again=[], waived=frozenset())
    for turn, asked in zip(turns, code.asked, strict=True):
        if turn.first_began < cut:
            kept.add(turn.step.key, asked)
            kept.again += [turn.step.key] if turn.redo else []
    kept.ended = [it for it in code.ended if it.number < len(kept.keys) and code.keys[it.number] not in kept.again]
    kept.dropped_steps |= len(kept.keys) < len(code.keys)
    kept.seen = sum(turn.ended < cut for turn in turns)
    return kept
