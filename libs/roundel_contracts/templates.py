"""Templates: the agents that say what they are good for."""

from roundel_contracts.base import Contract
from roundel_contracts.definitions import Agent
from roundel_contracts.models import Tier


class Template(Contract):
    name: str
    description: str
    role: str
    capabilities: tuple[str, ...]
    tier: Tier | None
    """Null if it names a model that has none."""
    built_in: bool
    problem: str | None
    """Why it cannot run here as things stand, such as that no model is configured."""
    definition: Agent
    """With its prompt, tools, gates and limits."""
