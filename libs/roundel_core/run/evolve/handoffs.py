"""Handoffs."""

from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.views import HandoffStatus
from roundel_core.run.evolve.handlers import on
from roundel_core.run.state import Handoff, Run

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
def _handoff_moved(run: Run, event: Event, data: e.HandoffEvent) -> None:
    if isinstance(data, e.HandoffCreated):
        run.handoffs[data.target] = Handoff(data, [("created", event.time)])
    else:
        run.handoffs[event.step].history.append((_HANDOFF_STATUS[data.TYPE], event.time))
