"""A new step: what it runs, and what it inherits from the steps around it."""

from roundel_contracts.breakpoints import Stops
from roundel_contracts.definitions import Agent, Member, Team
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.seats import places
from roundel_core.run.evolve import agents, recalling, spending
from roundel_core.run.state import NO_BRIEF, Run, Step, options_of
from roundel_core.strategies.work import Seat

_OF_THE_WHOLE_FAN = dict.fromkeys(("id", "for_each", "concurrency", "max_failures", "budget", "on_error"))


def new_step(run: Run, event: Event, data: e.StepStarted) -> Step:
    above, _, key = event.step.rpartition("/")
    parent, brief = run.steps.get(above), data.brief or NO_BRIEF
    seat = parent.seats[data.member] if parent and data.member is not None else None
    member = seat.member if seat else brief.written or (parent.fan if parent else None)
    fans = member is not None and member.for_each is not None
    definition = None if fans else run.definition_of(member) if member else run.start.definitions[data.name]
    team = definition if isinstance(definition, Team) else member if data.kind == "team" and not fans else None
    step = Step(
        event.step, key, above, data.kind, data.name, data.member, options_of(member, definition),
        member, team, data.input, data.given, event.time, seat.id if seat else key, brief, run.id,
    )  # fmt: skip
    _furnish(run, step, parent, definition, inherits=not data.effect)
    if parent:
        parent.children[key] = step
        join(parent, step)
    if parent and data.effect:
        step.depth = parent.depth + 1
        for call in parent.calls:
            call.child = step.path if call.effect == data.effect else call.child
    step.accounts = spending.accounts_of(run, step, parent)
    if isinstance(definition, Agent):
        step.mind = agents.new_mind(run, step, definition, parent.mind if parent else None)
    recalling.begin(step)
    return step


def reseat(run: Run, step: Step) -> None:
    """Bring a step under the definitions of a fork. One whose member is gone stays as it was."""
    parent = run.team_of(step)
    if parent and step.index is not None:
        seat = next((each for each in parent.seats if each.id == step.id), None)
        if seat is None or (seat.member.called or seat.member.name) != step.name:
            return
        if (seat.member.for_each is None) != (step.fan is None):
            return
        step.index, step.member = seat.index, seat.member
    elif parent and parent.fan and (parent.fan.called or parent.fan.name) == step.name:
        step.member = parent.fan
    member = step.member
    definition = None if step.fan else run.definition_of(member) if member else run.start.definitions[step.name]
    step.team = step.team and (definition if isinstance(definition, Team) else member)
    step.options, step.gates, step.member_gates = options_of(member, definition), (), ()
    _furnish(run, step, parent, definition, inherits=not step.depth)
    if step.mind and isinstance(definition, Agent):
        mind, fresh = step.mind, agents.new_mind(run, step, definition, parent.mind if parent else None)
        mind.failures = mind.failures if mind.model == fresh.model else []
        mind.agent, mind.model, mind.tools = fresh.agent, fresh.model, fresh.tools
        mind.conversation.go_on_under(fresh.conversation.preamble)


def _furnish(run: Run, step: Step, parent: Step | None, definition: Agent | Team | None, *, inherits: bool) -> None:
    member = step.member
    step.fan = member.model_copy(update=_OF_THE_WHOLE_FAN) if member and member.for_each is not None else None
    step.seats = _seats(run, step, step.team) if step.team else ()
    step.breakpoints = _breakpoints(run, step, parent, definition, inherits=inherits)
    if step.options.gates or (parent and parent.member_gates):
        _hang_gates(step, parent)


def join(team: Step, member: Step) -> None:
    team.waves += not team.open_children
    team.open_children += 1
    member.wave, team.move = team.waves, None


def _seats(run: Run, step: Step, team: Team | Member) -> list[Seat]:
    known = run.seatings.get(key := (id(team), step.options.on_error))
    if known and known[0] is run.start and known[1] is team:
        return known[2]
    seats = [
        Seat(index, place.id, place.member, place.role, run.is_optional(place.member, step), _about(run, place.member))
        for index, place in enumerate(places(team))
    ]
    run.seatings[key] = run.start, team, seats
    return seats


def _about(run: Run, member: Member) -> str:
    described = run.definition_of(member) or run.start.tools.get(member.called or "")
    return described.description if described else ""


def _hang_gates(step: Step, parent: Step | None) -> None:
    """Those beside a strategy, or that name a member, are about members. A fan passes its team's on to its items."""
    for_members = step.team.gates if step.team else ()
    step.member_gates = tuple(gate for gate in step.options.gates if gate.member or gate in for_members)
    own = [gate for gate in step.options.gates if gate not in step.member_gates]
    general = not step.brief.ungated and step.kind != "review"
    inherited = [
        it for it in (parent.member_gates if parent else ()) if (it.member == step.id if it.member else general)
    ]
    if step.fan:
        step.member_gates = tuple(gate.model_copy(update={"member": None}) for gate in inherited)
    else:
        step.gates = (*own, *inherited)


def _breakpoints(
    run: Run, step: Step, parent: Step | None, definition: Agent | Team | None, *, inherits: bool
) -> tuple[tuple[str, Stops], ...]:
    """They only ever add up. A review is a stop already, and a sub-agent is its parent's own business."""
    set_on = () if step.fan else (None if parent else run.start, step.member, definition)
    own = [(step.path, each.breakpoints) for each in set_on if each and each.breakpoints]
    return () if step.kind == "review" else (*(parent.breakpoints if parent and inherits else ()), *own)
