"""What passes between an agent, its model and its tools."""

from typing import Annotated, Literal, NotRequired, TypeAlias

from pydantic import Field, NonNegativeInt, SkipValidation
from typing_extensions import TypedDict

from roundel_contracts.attachments import Attachment
from roundel_contracts.base import Contract, Json, omit_empty
from roundel_contracts.models import ModelSettings

Effect: TypeAlias = Literal["read", "idempotent", "write"]
MessageSource: TypeAlias = Literal["reminder", "memory", "feedback", "steering", "edit", "template"]
"""Where a message comes from, if it is neither a run's input as it was given, nor a model's or a tool's own."""
StageName: TypeAlias = Literal["discover", "validate", "authorize", "check_cancel", "execute", "format"]


class ToolSpec(Contract):
    name: str
    description: str
    parameters: dict[str, Json]
    """A JSON Schema of the arguments."""
    effect: Effect
    in_run: bool = omit_empty(False)
    """A worker only authorizes its calls. The run itself carries them out."""
    pool: str | None = omit_empty(None)
    """Whose workers serve it, unless the default pool's do."""
    plugin: str | None = omit_empty(None)
    """The plugin that provides it to a workspace."""
    repeat_writes: bool | dict[str, Json] = omit_empty(False)
    """True if identical calls are meant; or a condition on `arguments`, for the calls of which that is so."""
    compensates: bool = omit_empty(False)
    """True for `NAME.compensate`, which undoes a call of the tool NAME. Only Roundel itself calls it."""
    reveals: tuple[str, ...] = omit_empty(())
    """The parameters in which a placeholder turns back into its value. With a dot, a part of one."""

    @property
    def is_action(self) -> bool:
        """A plugin's action is called `PLUGIN.ACTION`. A member or a plan calls it, and no agent."""
        return "." in self.name and self.plugin is not None


LOST_RESULT = "A person confirmed that this call took effect. Its result was lost."


def compensation_of(tool: str) -> str:
    return f"{tool}.compensate"


class Stage(TypedDict):
    """How one stage of the tool pipeline went."""

    stage: StageName
    status: Literal["ok", "failed", "ask", "skipped"]
    duration_ms: int | float
    error: NotRequired[str]
    grant: NotRequired[str]


class ToolCall(Contract):
    id: str
    name: str
    arguments: Json
    """An object; or the model's own text, if that was not a JSON object."""


class UserMessage(Contract):
    role: Literal["user"] = "user"
    text: str
    images: tuple[str, ...] = omit_empty(())
    """Of a plain list of text and images that are not stored: their https or `data:` URLs. They have no place."""
    replies: int = omit_empty(0)
    """For a summary: how many of the model's replies it stands for."""
    attachments: tuple[Attachment, ...] = omit_empty(())


class Opaque(Contract):
    """What a provider wants back with a message, such as signed or encrypted reasoning. No other model gets it."""

    provider: str
    model: str | None
    data: Json
    bound: bool = False
    """It is valid only after exactly the system prompt, tools and messages that came before it."""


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
    """All that one model call is given."""

    model: str
    """Its name in `roundel.yaml`."""
    settings: ModelSettings
    system: str
    messages: SkipValidation[tuple[Message, ...]]  # Which would walk every message again on every turn.
    tools: SkipValidation[tuple[ToolSpec, ...]]
    output_schema: dict[str, Json] | None = None
    """What an answer without tool calls must fit. The system prompt says so too."""
    purpose: Literal["turn", "summary", "rewrite"] = "turn"


WITHDRAWN = "[That was the model's reasoning. Its answer follows.]"
"""What is written after a draft, where text cannot be taken back."""


class Delta(Contract):
    """A piece of an answer that is still being written. It is never stored."""

    step: str
    request_seq: int
    """A new one replaces the step's partial text."""
    offset: int
    """How many code points of the answer come before it."""
    text: str
    revision: int = omit_empty(0)
    """A higher one replaces the partial text too: that turned out to be reasoning. Its first delta may be empty."""


class Usage(Contract):
    """What one model call used."""

    input_tokens: int = 0
    """With those that were read from the cache, or written to it."""
    output_tokens: int = 0
    """With reasoning."""
    cached_tokens: int = 0
    cache_write_tokens: int = omit_empty(0)
    cost_usd: float | None = None
    """Null when the model has no price."""
    estimated: bool = False
    """The provider reported no counts, so they are worked out from the length of the text."""


class TotalUsage(Contract):
    """What a run has used."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0


class Spent(TotalUsage):
    """A run's calls of one model on one day."""

    model: str
    day: str
    """In UTC."""
    calls: int = 0
    cached_tokens: int = omit_empty(0)
    unpriced: int = omit_empty(0)
    """The calls whose tokens had no price, and so are not in the cost."""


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
    """The turns of a client's history that an earlier run has stored: as its history, its input and its answer."""

    run: str
    spans: tuple[tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt], ...]
    """For each stretch: how many of the run's own turns come before it, and its start and stop in the earlier run's."""


class ThreadHistory(Contract):
    """The conversation that a run began with, and the system prompt and tools that it was held under."""

    messages: tuple[Message, ...]
    system: str
    tools: tuple[ToolSpec, ...]
    turns: tuple[Turn, ...] = omit_empty(())
    """Its client's whole history, if it shares turns with an earlier run."""
