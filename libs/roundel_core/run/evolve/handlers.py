"""The one handler that each type of event has, and what follows every event."""

from collections.abc import Callable
from typing import Any, TypeVar

from roundel_contracts.base import Instant
from roundel_contracts.events import PAYLOADS, Event, Payload
from roundel_core.run.state import Run, Step

Handler = TypeVar("Handler", bound=Callable[[Run, Event, Any], None])

HANDLERS: dict[str, Callable[[Run, Event, Any], None]] = {}


def on(*families: type[Payload]) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update({type: handler for type, model in PAYLOADS.items() if issubclass(model, families)})
        return handler

    return register


def evolve(run: Run, event: Event) -> Run:
    """Apply one event. It works in place, so that its cost does not grow with the run."""
    HANDLERS[event.data.TYPE](run, event, event.data)
    run.progress.track(event)
    step = run.steps.get(event.step)
    if step and step.accounts:
        _clock(run, step, event.time)
    elif not event.step and event.data.TYPE in ("run.paused", "run.resumed"):
        for each in run.open_steps():
            _clock(run, each, event.time)
    return run


def _clock(run: Run, step: Step, now: Instant) -> None:
    """A step is at work while it has a call open, or waits to try again."""
    calling = (step.mind and step.mind.request_seq) or any(call.status == "requested" for call in step.calls)
    busy = bool(calling) or (step.path in run.progress.retries and not run.progress.paused)
    for account in step.accounts:
        if "seconds" in account.limits:
            account.clock(step.path, busy, now)
            if account.since:
                run.ticking[id(account)] = account
            else:
                run.ticking.pop(id(account), None)
