"""Handoffs: the record of passing work to a member, whose states follow that member's step."""

from itertools import islice

from roundel_contracts.base import Json
from roundel_contracts.definitions import StepOptions
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_contracts.handoffs import Packet
from roundel_contracts.ids import derived_id
from roundel_contracts.views import HandoffStatus, StepStatus
from roundel_core.kernel.run import Handoff, RunState, Step, on
from roundel_core.strategies.tasks import Task
from roundel_values.json_values import shorten
from roundel_values.masking import mask, masked_summary

_OBJECTIVE_CHARS = 500
_OUTPUT_CHARS = 200
_OUTPUTS = 3
_LOOKED_AT = 50

_FOLLOWS: dict[StepStatus, tuple[HandoffStatus, type[e.HandoffEvent]]] = {
    "running": ("running", e.HandoffStarted),
    "waiting": ("blocked", e.HandoffBlocked),
    "retrying": ("retry_requested", e.HandoffRetryRequested),
    "cancelled": ("cancelled", e.HandoffCancelled),
    "skipped": ("cancelled", e.HandoffCancelled),
}


def create(
    run: RunState, team: Step, target: str, input: Json, task: Task, reason: str, options: StepOptions
) -> e.HandoffCreated:
    outputs = [run.steps[path] for path in task.earlier[-_OUTPUTS:]]
    objective = "" if input is None else masked_summary(input, _OBJECTIVE_CHARS)
    summary = "\n".join(f"{step.key}: {masked_summary(step.output, _OUTPUT_CHARS)}" for step in outputs)
    source = outputs[-1] if outputs else team
    return e.HandoffCreated(
        id=derived_id("hof", run.id, target, 1),
        source=source.path,
        target=target,
        reason=reason,
        summary=f"{source.key} hands over to {target.rpartition('/')[2]}",
        packet=Packet(
            objective=objective,
            summary=summary,
            workspace=run.start.workspace,
            workflow={"team": team.path, "strategy": _strategy_of(team)},
            constraints=options.model_dump(
                mode="json", include={"timeout_seconds", "budget", "gates"}, exclude_none=True
            ),
            **_gathered(run, team) if run.has_context else {},
            instructions=shorten(mask(task.directives.note), _OBJECTIVE_CHARS),
            reviewer_notes=shorten(mask(task.notes), _OBJECTIVE_CHARS),
            retry=task.retry,
        ),
    )


def _gathered(run: RunState, team: Step) -> dict[str, Json]:
    """Return the latest memory passages and plugin outputs in a team and its ancestors, for a handoff's packet."""
    steps: list[Step] = []
    scope: Step | None = team
    while scope:
        steps += [*islice(reversed(scope.children.values()), _LOOKED_AT), scope]
        scope = run.parent_of(scope)
    passages = dict.fromkeys(passage for step in steps if step.lookup for passage in step.lookup.passages)
    cited = [(it.kind == "graph", shorten(f"{it.source}: {mask(it.text)}", _OUTPUT_CHARS)) for it in passages]
    actions = {step.key: step.output for step in steps if step.kind == "plugin" and step.status == "succeeded"}
    return {
        "memory": [text for of_graph, text in cited if not of_graph][:_OUTPUTS],
        "graph": [text for of_graph, text in cited if of_graph][:_OUTPUTS],
        "plugin_outputs": {
            key: masked_summary(output, _OUTPUT_CHARS) for key, output in islice(actions.items(), _OUTPUTS)
        },
    }


def follow(run: RunState, step: Step) -> Payload | None:
    """The event that brings a step's handoff up to date, if it is behind."""
    handoff = run.handoffs.get(step.path)
    if handoff is None or handoff.status == "rejected" or (step.ended and _is_superseded(run, step)):
        return None
    id, status = handoff.created.id, shown_status(run, step)
    if status == "skipped" and step.kind == "review":  # It has sent work back, and will ask again.
        status = "retrying"
    if status not in _FOLLOWS:
        return None if handoff.status == "completed" else e.HandoffCompleted(id=id, success=not step.error)
    wanted, event = _FOLLOWS[status]
    stopping = step.interrupt is not None and not step.ended
    return None if handoff.status == wanted or stopping else event(id=id)


def shown_status(run: RunState, step: Step) -> StepStatus:
    """Return the status that views show. A running step is `waiting` if only a person, timer or signal can move it."""
    if step.status != "running" or not (step.effects or step.accounts):
        return step.status
    kinds, held_by = set(step.effects.values()), step.held_by
    asking = any(kind == "review" and run.reviews[str(id)].kind != "budget" for id, kind in step.effects.items())
    at_work = "tool" in kinds or any(call.status == "admitted" for call in step.calls)
    sleeps = "timer" in kinds or "signal" in kinds
    return "waiting" if (asking or sleeps or (held_by and held_by.review)) and not at_work else "running"


def _strategy_of(step: Step) -> str:
    return "for_each" if step.is_for_each else step.team.strategy if step.team else "task"


def _is_superseded(run: RunState, step: Step) -> bool:
    team = run.steps[step.parent].team
    return team is not None and team.turns[step.key].superseded


_HANDOFF_STATUS: dict[str, HandoffStatus] = {
    "handoff.accepted": "accepted",
    "handoff.rejected": "rejected",
    "handoff.started": "running",
    "handoff.blocked": "blocked",
    "handoff.retry_requested": "retry_requested",
    "handoff.completed": "completed",
    "handoff.cancelled": "cancelled",
}


@on(e.HandoffEvent)
def _handoff_moved(run: RunState, event: Event, data: e.HandoffEvent) -> None:
    if isinstance(data, e.HandoffCreated):
        run.handoffs[data.target] = Handoff(data, [("created", event.time)])
    else:
        run.handoffs[event.step].history.append((_HANDOFF_STATUS[data.TYPE], event.time))
