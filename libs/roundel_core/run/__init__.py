"""A run as a whole: `advance` decides what follows from an input, and `evolve` applies each event."""

from roundel_core.run.decide import advance, advancing
from roundel_core.run.folding import evolve
from roundel_core.run.inheritance import with_inherited
from roundel_core.run.large_values import pack

__all__ = ["advance", "advancing", "evolve", "pack", "with_inherited"]
