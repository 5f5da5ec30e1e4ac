"""How a team's members work together. Importing this package is what fills `STRATEGIES`."""

from roundel_core.strategies import basic, branching, conferring, graph, pipeline
from roundel_core.strategies.marking import STRATEGIES

__all__ = ["BUILT_IN", "STRATEGIES", "basic", "branching", "conferring", "graph", "pipeline"]

BUILT_IN = {name: versions[max(versions)].about for name, versions in STRATEGIES.items()}
