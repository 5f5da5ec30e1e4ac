"""`expose` in `roundel.yaml`: what other programs may reach over Chat Completions, MCP, AG-UI and A2A."""

from typing import Annotated

from pydantic import Field, model_validator

from roundel_contracts.base import Name, StrictContract


class Exposure(StrictContract):
    definitions: Annotated[tuple[Name, ...], Field(max_length=1000)] = ()
    """The definitions to expose. Each is served in every workspace that has one of that name."""
    tools: Annotated[tuple[Name, ...], Field(max_length=1000)] = ()
    """The tools to expose, which are served only over MCP."""
    wait_seconds: Annotated[float, Field(ge=0, le=3600, strict=True)] = 20
    """How long an MCP call stays open once its run waits for a person, a timer or a signal."""

    @model_validator(mode="after")
    def _one_name_for_each(self) -> "Exposure":
        if both := set(self.definitions) & set(self.tools):
            raise ValueError(f"{min(both)} is both a definition and a tool, and MCP has one list for them. Keep one.")
        return self
