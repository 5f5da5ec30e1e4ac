"""Creates a step: what it runs, and what it inherits from the steps around it."""

from dataclasses import replace

from roundel_contracts.breakpoints import Stops
from roundel_contracts.definitions import Agent, Member, StepOptions, Team
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_core.effects import lookup
from roundel_core.kernel.run import RunState, Step
from roundel_core.steps import budgets, durable_model
from roundel_core.steps.agent import evolve as agents
from roundel_core.steps.team import evolve as teams
from roundel_core.strategies.tasks import NO_DIRECTIVES, MemberRef

_OPTIONS, _NO_OPTIONS = tuple(StepOptions.model_fields), StepOptions()


def new_step(run: RunState, event: Event, data: e.StepStarted) -> Step:
    above, _, key = event.step.rpartition("/")
    parent, directives, member = run.steps.get(above), data.brief or NO_DIRECTIVES, None
    if parent and parent.team and data.member is not None:
        member = parent.team.roster.members[data.member]
    elif parent and parent.team:
        member = MemberRef(None, key, directives.written or parent.team.roster.members[0].spec)
    definition = _definition(run, member, data.name)
    options = options_of(member.spec if member else None, definition)
    step = Step(
        event.step, above, data.kind, data.name, member, options, directives, data.input, data.given, event.time
    )
    run.steps[step.path] = step
    if isinstance(definition, Agent):
        step.agent = agents.new_state(run, step, _as_asked(step, definition))
    if directives.own_model and parent:
        step.model_call = durable_model.new_state(step, parent)
    _configure(run, step, definition)
    step.accounts = () if directives.compensates else budgets.accounts_of(run, step, parent)
    if parent:
        parent.children[key] = step
        if parent.team:
            teams.member_started(parent.team, step)
        for call in parent.calls:
            call.child = step.path if call.effect == data.effect else call.child
    lookup.prepare(step)
    return step


def redefine(run: RunState, step: Step) -> None:
    """Bring a step under the definitions of a fork. One whose member is gone stays as it was."""
    parent = run.parent_of(step)
    if parent and parent.team and (had := step.member) and not step.directives.written:
        roster = parent.team.roster
        now = replace(had, spec=roster.members[0].spec) if parent.is_for_each else roster.by_id.get(had.id)
        if now is None or (now.spec.called or now.spec.name) != step.name:
            return
        if (now.spec.for_each is not None) != step.is_for_each:
            return
        step.member = now
    definition = _definition(run, step.member, step.name)
    step.options = options_of(step.member.spec if step.member else None, definition)
    _configure(run, step, definition)
    if isinstance(definition, Agent):
        agents.redefine(run, step, _as_asked(step, definition))


def options_of(member: Member | None, definition: Agent | Team | None) -> StepOptions:
    """Merge a member's options over its definition's. A `for_each` keeps two, and leaves the rest to its items."""
    if member and member.for_each is not None:
        return StepOptions(on_error=member.on_error, budget=member.budget)
    sources = [source for source in (definition, member) if source]
    if all(source.model_fields_set.isdisjoint(_OPTIONS) for source in sources):
        return _NO_OPTIONS
    said = {key: value for source in sources for key in _OPTIONS if (value := getattr(source, key)) is not None}
    gates = tuple(gate for source in sources for gate in source.gates)
    flags = {key: any(getattr(source, key) for source in sources) for key in ("repeat_writes", "compensate")}
    return StepOptions(**said | flags | {"gates": gates})


def _as_asked(step: Step, agent: Agent) -> Agent:
    schema = step.directives.output_schema
    return agent.model_copy(update={"output_schema": schema}) if schema and not agent.output_schema else agent


def _definition(run: RunState, member: MemberRef | None, name: str) -> Agent | Team | None:
    if member is None:
        return run.start.definitions[name]
    return None if member.spec.for_each is not None else run.definition_of(member.spec)


def _configure(run: RunState, step: Step, definition: Agent | Team | None) -> None:
    """Set a step's members, breakpoints and gates."""
    parent, spec = run.parent_of(step), step.member.spec if step.member else None
    if step.kind == "team" and (settings := definition if isinstance(definition, Team) else spec):
        teams.arrange(run, step, settings)
    # Breakpoints only ever add up. A review is a stop already, and a sub-agent is its parent's own business.
    set_on = () if step.is_for_each else (None if parent else run.start, spec, definition)
    own = [(step.path, each.breakpoints) for each in set_on if each and each.breakpoints]
    inherited = parent.checks.breakpoints if parent and parent.team and step.kind != "sleep" else ()
    step.checks.breakpoints = () if step.kind == "review" else (*inherited, *own)
    if step.directives.compensates or step.directives.undoes_saga is not None or step.kind == "function":
        stops = Stops(on_failure=True, before_task="first" if step.directives.asks_first else None)
        step.checks.breakpoints = ((step.path, stops),) if step.directives.compensates else ()
    _assign_gates(step, parent)


def _assign_gates(step: Step, parent: Step | None) -> None:
    """Split gates between a step and its members, which get those beside a strategy, naming one, or on a `for_each`."""
    beside = step.team.settings.gates if step.team else ()
    for_members = tuple(gate for gate in step.options.gates if gate.member or gate in beside)
    general = not step.directives.ungated and step.kind not in ("review", "sleep")
    of_its_team = parent.team.gates if parent and parent.team else ()
    inherited = [gate for gate in of_its_team if (gate.member == step.id if gate.member else general)]
    if step.is_for_each:
        for_members = tuple(gate.model_copy(update={"member": None}) for gate in inherited)
    else:
        step.checks.gates = (*(gate for gate in step.options.gates if gate not in for_members), *inherited)
    if step.team:
        step.team.gates = for_members
