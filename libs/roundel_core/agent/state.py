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
    """The model that the agent asks for: a name, a tier or an ability."""
    tools: dict[str, ToolSpec]
    held_conversation: Conversation | Packed[Conversation]
    flaw: Failure | None = None
    """The error that prevented the agent's first message from being built."""
    depth: int = 0
    """The nesting depth of a sub-agent, and 0 for any other agent."""
    cached_tokens: int = 0
    iterations: int = 0
    """How many model answers this attempt has had."""
    mismatches: int = 0

    request: e.ModelRequested | None = None
    """The latest request to its model."""
    settings: ModelSettings | None = None
    failures: list[e.ModelFailed] = field(default_factory=list)
    """The model calls that have failed since the last answer."""
    backed_off: bool = False
    """True once the retry delay for the latest failure has been scheduled."""

    ceilings: dict[str, int] = field(default_factory=dict)
    """The token count that each model last refused as too long."""
    overflows: int = 0
    """How many requests in a row were refused as too long."""
    overflow: Failure | None = None
    compressions: int = 0
    compressed: bool = False
    """True if the conversation was compressed since the last answer."""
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
