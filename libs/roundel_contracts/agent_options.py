"""The nested sections of an agent's definition, and the arguments of its built-in tools."""

from typing import Annotated, Literal

from pydantic import Field

from roundel_contracts.base import Name, StrictContract

MAX_TOPICS = 100

_Share = Annotated[float, Field(ge=0.1, le=0.99, strict=True)]


class Compression(StrictContract):
    at: _Share = 0.92
    """The fraction of the model's context window at which older messages are summarised."""
    remove: _Share = 0.75
    """The fraction of the conversation that a compression aims to remove."""
    method: Name = "model"
    """`model`, `extractive`, or the name of an installed compressor."""
    tries: Annotated[int, Field(ge=1, le=10, strict=True)] = 3
    """How often the model may fail to summarise before an extractive summary is used."""
    keep: Annotated[int, Field(ge=0, le=10_000, strict=True)] = 20
    """How many recent messages follow a summary that no model wrote, if they fit."""
    topics: Annotated[int, Field(ge=0, le=MAX_TOPICS, strict=True)] = 10
    """How many topics a summary lists at most."""


class Todo(StrictContract):
    text: Annotated[str, Field(min_length=1, max_length=1000)]
    status: Literal["pending", "in_progress", "completed"] = "pending"
