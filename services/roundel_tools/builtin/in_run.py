"""The tools that a run carries out itself. A worker validates and authorizes their calls, and executes nothing."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field

from roundel.tools import Tool, tool
from roundel_contracts.agent_options import Todo

_Text = Annotated[str, Field(min_length=1)]


def _in_run(signature: Callable[..., None]) -> Tool[..., Any]:
    """Declare a tool as a read, so that it is allowed by default. A sub-agent's own calls are judged one by one."""
    made = tool(effect="read")(signature)
    made.spec = made.spec.model_copy(update={"in_run": True})
    return made


@_in_run
def task(agent: str, prompt: _Text) -> None:
    """Give a task to another agent, and get its answer. It sees only the prompt. Several calls run at once."""


@_in_run
def todo(items: Annotated[list[Todo], Field(max_length=100)]) -> None:
    """Replace your list of things to do. Give the whole list each time."""


@_in_run
def ask_human(question: _Text, choices: Annotated[list[str], Field(max_length=20)] | None = None) -> None:
    """Ask a person, and wait for the answer. Use it when you cannot go on without."""
