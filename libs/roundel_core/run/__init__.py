"""A run as a whole: `advance` decides what follows from an input, and `evolve` applies each event."""

from roundel_core.run.decide import advance, advance_steps
from roundel_core.run.fold import evolve, pack
from roundel_core.run.inheritance import with_inherited

__all__ = ["advance", "advance_steps", "evolve", "pack", "with_inherited"]
