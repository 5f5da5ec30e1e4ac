"""Templates: agents that declare their capabilities, for the composer to choose from."""

from roundel_contracts.base import Contract
from roundel_contracts.definitions import Agent
from roundel_contracts.models import Tier


class Template(Contract):
    name: str
    description: str
    role: str
    capabilities: tuple[str, ...]
    tier: Tier | None
    """The tier of the template's model, or null if it has none."""
    built_in: bool
    problem: str | None
    """The reason why the template cannot run here, such as that no model is configured."""
    definition: Agent
    """The whole agent, with its prompt, tools, gates and limits."""
