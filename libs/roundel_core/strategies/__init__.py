"""Strategies: how a team's members work together. Importing this package is what fills `STRATEGIES`.

A strategy holds its algorithm alone. What may be written, and when, is for the write gate to say.
"""

from roundel_core.strategies import basic, conditional, debate, delegation, for_each, graph, pipeline, teaching
from roundel_core.strategies.team import FOR_EACH, STRATEGIES

__all__ = ["basic", "conditional", "debate", "delegation", "for_each", "graph", "pipeline", "teaching"]
__all__ += ["BUILT_IN", "FOR_EACH", "STRATEGIES"]

BUILT_IN = {name: versions[max(versions)].about for name, versions in STRATEGIES.items() if name != FOR_EACH}
"""The latest version of each strategy that a definition can name."""
