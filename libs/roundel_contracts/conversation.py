"""The messages between an agent, its model and its tools."""

from typing import Annotated, Literal, NotRequired, TypeAlias

from pydantic import Field, NonNegativeInt, SkipValidation
from typing_extensions import TypedDict

from roundel_contracts.attachments import Attachment
from roundel_contracts.base import Contract, Json, omit_empty
from roundel_contracts.models import ModelSettings

Effect: TypeAlias = Literal["read", "idempotent", "write"]
MessageSource: TypeAlias = Literal["reminder", "memory", "feedback", "steering", "edit", "template"]
"""The origin of a message that is not a run's input, a model's reply or a tool's result."""
StageName: TypeAlias = Literal["discover", "validate", "authorize", "check_cancel", "execute", "format"]


class ToolSpec(Contract):
    name: str
    description: str
    parameters: dict[str, Json]
    """A JSON Schema of the arguments."""
    effect: Effect
    in_run: bool = omit_empty(False)
    """True if the run itself executes the tool's calls, and a worker only authorizes them."""
    pool: str | None = omit_empty(None)
    """The pool that serves the tool, unless that is the default pool."""
    plugin: str | None = omit_empty(None)
    """The plugin that provides the tool."""
    repeat_writes: bool | dict[str, Json] = omit_empty(False)
    """True if identical calls are intended, or a condition on `arguments` that says for which calls."""
    compensates: bool = omit_empty(False)
    """True for `NAME.compensate`, which undoes a call of the tool NAME. Only Roundel itself calls it."""
    reveals: tuple[str, ...] = omit_empty(())
    """The parameters, or dotted paths into them, in which redaction placeholders become their values again."""

    @property
    def is_action(self) -> bool:
        """True for a plugin's action, `PLUGIN.ACTION`. Members and plans can call it, and agents cannot."""
        return "." in self.name and self.plugin is not None


LOST_RESULT = "A person confirmed that this call took effect. Its result was lost."


def compensation_of(tool: str) -> str:
    return f"{tool}.compensate"


class Stage(TypedDict):
    """The outcome of one stage of the tool pipeline."""

    stage: StageName
    status: Literal["ok", "failed", "ask", "skipped"]
    duration_ms: int | float
    error: NotRequired[str]
    grant: NotRequired[str]


class ToolCall(Contract):
    id: str
    name: str
    arguments: Json
    """The arguments as an object, or the model's raw text if that was not a JSON object."""


class UserMessage(Contract):
    role: Literal["user"] = "user"
    text: str
    images: tuple[str, ...] = omit_empty(())
    """The https or `data:` URLs of images that are not stored, and have no position in the text."""
    replies: int = omit_empty(0)
    """How many of the model's replies this message replaces, if it is a summary."""
    attachments: tuple[Attachment, ...] = omit_empty(())


class Opaque(Contract):
    """Data that a provider needs back with a message, such as signed reasoning. No other model receives it."""

    provider: str
    model: str | None
    data: Json
    bound: bool = False
    """True if the data is valid only after exactly the same system prompt, tools and messages."""


class AssistantMessage(Contract):
    role: Literal["assistant"] = "assistant"
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    opaque: Opaque | None = omit_empty(None)


class ToolMessage(Contract):
    role: Literal["tool"] = "tool"
    call_id: str
    text: str
    is_error: bool = False
    attachments: tuple[Attachment, ...] = omit_empty(())


Message: TypeAlias = Annotated[UserMessage | AssistantMessage | ToolMessage, Field(discriminator="role")]
Part: TypeAlias = str | Attachment


def parts_of(message: UserMessage | ToolMessage) -> list[Part]:
    """The message's text and attachments, in the order in which a model reads them."""
    parts: list[Part] = []
    start = 0
    for attachment in message.attachments:
        end = max(start, attachment.at)
        parts += "\n\n".join(filter(None, [message.text[start:end].strip("\n"), attachment.label])), attachment
        start = end
    parts.append(message.text[start:].lstrip("\n") if start else message.text)
    return [part for part in parts if not isinstance(part, str) or part.strip()]


class Prompt(Contract):
    """The complete input of one model call."""

    model: str
    """The model's name in `roundel.yaml`."""
    settings: ModelSettings
    system: str
    messages: SkipValidation[tuple[Message, ...]]  # Validation would walk every message on every turn.
    tools: SkipValidation[tuple[ToolSpec, ...]]
    output_schema: dict[str, Json] | None = None
    """The JSON Schema that an answer without tool calls must match. The system prompt states it too."""
    purpose: Literal["turn", "summary", "rewrite"] = "turn"


WITHDRAWN = "[That was the model's reasoning. Its answer follows.]"
"""The note that follows a withdrawn draft, in outputs that cannot take text back."""


class Delta(Contract):
    """A streamed piece of a model's answer. Deltas are never stored."""

    step: str
    request_seq: int
    """The `seq` of the model request. When it changes, discard the step's partial text."""
    offset: int
    """The piece's offset in the answer, in code points."""
    text: str
    revision: int = omit_empty(0)
    """Rises when the text so far turns out to be reasoning: discard it. A revision's first delta may be empty."""


class Usage(Contract):
    """The tokens and cost of one model call."""

    input_tokens: int = 0
    """Input tokens, including those read from the cache or written to it."""
    output_tokens: int = 0
    """Output tokens, including reasoning."""
    cached_tokens: int = 0
    cache_write_tokens: int = omit_empty(0)
    cost_usd: float | None = None
    """The cost, or null if the model has no price."""
    estimated: bool = False
    """True if the provider reported no counts, so that they are estimated from the length of the text."""


class TotalUsage(Contract):
    """The tokens and cost of a run."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0


class Spent(TotalUsage):
    """A run's calls of one model on one day."""

    model: str
    day: str
    """The date in UTC."""
    calls: int = 0
    cached_tokens: int = omit_empty(0)
    unpriced: int = omit_empty(0)
    """How many calls had no price, and so are missing from the cost."""


class TurnCall(TypedDict):
    """A tool call in a `Turn`."""

    id: str
    name: str
    arguments: Json


class Turn(TypedDict):
    """One message of a conversation that a client keeps. A user's `content` may be anything that an input may be."""

    role: Literal["user", "assistant", "tool"]
    content: Json
    tool_calls: NotRequired[list[TurnCall]]
    call_id: NotRequired[str]


class SharedTurns(Contract):
    """The turns of a client's history that an earlier run already stores, as its history, input and answer."""

    run: str
    spans: tuple[tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt], ...]
    """Each shared span: the count of this run's own turns before it, and its start and stop in the earlier run."""


class ThreadHistory(Contract):
    """The conversation that a run began with, and the system prompt and tools that it used."""

    messages: tuple[Message, ...]
    system: str
    tools: tuple[ToolSpec, ...]
    turns: tuple[Turn, ...] = omit_empty(())
    """The client's whole history, if the run shares turns with an earlier run."""
