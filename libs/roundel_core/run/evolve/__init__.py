"""What each event does to a run. It never calls a strategy, so any old log can be read."""

from roundel_core.run.evolve import agents, calls, forks, handoffs, recalling, reviews, steps
from roundel_core.run.evolve.handlers import evolve

__all__ = ["agents", "calls", "evolve", "forks", "handoffs", "recalling", "reviews", "steps"]
