"""The state of an agent's step."""

from dataclasses import dataclass, field
from typing import NamedTuple

from roundel_contracts.agent_options import Todo
from roundel_contracts.base import Failure, Instant, Json
from roundel_contracts.conversation import ToolMessage, ToolSpec
from roundel_contracts.definitions import Agent
from roundel_contracts.events import run as e
from roundel_contracts.models import ModelSettings
from roundel_core.agent.conversation import Conversation
from roundel_core.packed import Packed, Unpacked


class TodoState(NamedTuple):
    status: str
    since: Instant


@dataclass(slots=True)
class AgentState:
    definition: Agent
    model: str
    """What it asks for: a name, a tier or an ability."""
    tools: dict[str, ToolSpec]
    held_conversation: Conversation | Packed[Conversation]
    flaw: Failure | None = None
    """Why its first message could not be made."""
    depth: int = 0
    """How many agents are above it, as a sub-agent."""
    cached_tokens: int = 0
    iterations: int = 0
    """The answers that this attempt has had."""
    mismatches: int = 0

    request: e.ModelRequested | None = None
    """The latest request to its model."""
    settings: ModelSettings | None = None
    failures: list[e.ModelFailed] = field(default_factory=list)
    """Of the calls since the last answer."""
    backed_off: bool = False
    """The last of them has had its wait scheduled."""

    ceilings: dict[str, int] = field(default_factory=dict)
    """By model: it found a prompt of so many tokens too long."""
    overflows: int = 0
    """How often in a row."""
    overflow: Failure | None = None
    compressions: int = 0
    compressed: bool = False
    """Since the last answer."""
    summary_tries: int = 0
    summary: str | None = None
    """The model's answer to `request`, if that asked for a summary."""

    todos: dict[str, TodoState] = field(default_factory=dict)
    operations: int = 0
    failed_operations: int = 0
    last_call: tuple[str, Json] | None = None
    repeats: int = 0
    """How many times in a row `last_call` was made."""
    reminded: dict[str, str] = field(default_factory=dict)
    """The key of each rule's last reminder."""
    just_reminded: bool = False
    conversation = Unpacked[Conversation](mutable=True)

    def try_again(self) -> None:
        self.iterations = self.mismatches = self.overflows = self.summary_tries = 0
        self.failures, self.backed_off, self.compressed = [], False, False

    def take_result(self, tool: str, arguments: Json, reply: ToolMessage, now: Instant, *, in_run: bool) -> None:
        """Add a tool's reply to the conversation, and keep the counts that reminders go by."""
        self.conversation.add(reply)
        self.operations += 1
        self.failed_operations += reply.is_error
        self.repeats = self.repeats + 1 if self.last_call == (tool, arguments) else 1
        self.last_call = tool, arguments
        if in_run and tool == "todo" and not reply.is_error:
            before, self.todos = self.todos, {}
            for todo in map(Todo.model_validate, arguments["items"]):
                old = before.get(todo.text)
                self.todos[todo.text] = old if old and old.status == todo.status else TodoState(todo.status, now)
