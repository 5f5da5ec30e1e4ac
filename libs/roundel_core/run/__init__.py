"""A run as a whole: `advance` decides what follows from an input, and `evolve` applies each event."""

from roundel_core.run.decide import advance
from roundel_core.run.folding import evolve
from roundel_core.run.inheritance import with_inherited

__all__ = ["advance", "evolve", "with_inherited"]
