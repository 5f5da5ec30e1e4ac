"""What passes between an agent, its model and its tools."""

from typing import Annotated, Literal, NotRequired, TypeAlias

from pydantic import Field, SkipValidation
from typing_extensions import TypedDict

from roundel_contracts.base import Contract, Json, seldom

Effect: TypeAlias = Literal["read", "idempotent", "write"]
StageName: TypeAlias = Literal["discover", "validate", "authorize", "check_cancel", "execute", "format"]


class ToolSpec(Contract):
    name: str
    description: str
    parameters: dict[str, Json]
    """A JSON Schema of the arguments."""
    effect: Effect
    pool: str | None = seldom(None)
    """Whose workers serve it, unless the default pool's do."""


class Stage(TypedDict):
    """How one stage of the tool pipeline went."""

    stage: StageName
    status: Literal["ok", "failed", "ask", "skipped"]
    duration_ms: float
    error: NotRequired[str]


class ToolCall(Contract):
    id: str
    name: str
    arguments: Json
    """An object; or the model's own text, if that was not a JSON object."""


class UserMessage(Contract):
    role: Literal["user"] = "user"
    text: str


class AssistantMessage(Contract):
    role: Literal["assistant"] = "assistant"
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()


class ToolMessage(Contract):
    role: Literal["tool"] = "tool"
    call_id: str
    text: str
    is_error: bool = False


Message: TypeAlias = Annotated[UserMessage | AssistantMessage | ToolMessage, Field(discriminator="role")]


class Prompt(Contract):
    """All that one model call is given."""

    model: str
    system: str
    messages: SkipValidation[tuple[Message, ...]]  # Which would walk every message again on every turn.
    tools: SkipValidation[tuple[ToolSpec, ...]]


class Usage(Contract):
    """What one model call used."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float | None = None
    """Null when the model has no price."""
    estimated: bool = False
    """The provider reported no counts, so they are worked out from the length of the text."""


class TotalUsage(Contract):
    """What a run has used."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
