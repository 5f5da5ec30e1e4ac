"""What each event does to a run. It never calls a strategy, so any old log can be read."""

from roundel_contracts.events import Event
from roundel_core.run.evolve import agents, calls, handoffs, recalling, reviews, spending, steps
from roundel_core.run.evolve.handlers import HANDLERS
from roundel_core.run.state import Run

__all__ = ["agents", "calls", "evolve", "handoffs", "recalling", "reviews", "steps"]


def evolve(run: Run, event: Event) -> Run:
    """Apply one event. It works in place, so that its cost does not grow with the run."""
    HANDLERS[event.data.TYPE](run, event, event.data)
    run.progress.track(event)
    step = run.steps.get(event.step)
    if step and step.accounts:
        spending.clock(run, step, event.time)
    elif not event.step and event.data.TYPE in ("run.paused", "run.resumed"):
        for each in run.open_steps():
            spending.clock(run, each, event.time)
    return run
