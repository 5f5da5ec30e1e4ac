"""Renders prompts and events as text that can be compared between two runs."""

from collections.abc import Iterable
from difflib import unified_diff
from typing import Literal, TypeAlias

from pydantic_core import from_json, to_json

from roundel_contracts.base import Contract, Json
from roundel_contracts.conversation import AssistantMessage, Message, Prompt
from roundel_contracts.events import Payload
from roundel_contracts.events import run as e
from roundel_contracts.events.memory import MemoryCompleted, MemoryFailed, MemoryRequested
from roundel_contracts.events.waits import SignalAwaited, TimerStarted
from roundel_values.json_values import digest
from roundel_values.masking import mask

Subject: TypeAlias = Literal["input", "prompt", "reply", "call", "look-up", "wait", "review", "decision", "result"]

_MAX_LINES = 200
_LINE_CHARS = 160


class Difference(Contract):
    """The first thing that differs. Where one side has nothing more, its text is null."""

    what: Subject
    step: str
    seq: int | None
    other_seq: int | None = None
    before: str | None
    after: str | None

    def lines(self, names: tuple[str, str]) -> list[str]:
        """Format the difference as a unified diff. Long lines are wrapped, so that one changed word is easy to find."""
        before, after = (_folded("(nothing)" if text is None else text) for text in (self.before, self.after))
        found = list(unified_diff(before, after, names[0], names[1], lineterm="", n=2))
        return found if len(found) <= _MAX_LINES else [*found[:_MAX_LINES], f"… {len(found) - _MAX_LINES} more lines"]


def _folded(text: str) -> list[str]:
    lines = []
    for line in text.split("\n"):
        sentences = line.replace(". ", ". \n").split("\n") if len(line) > _LINE_CHARS else [line]
        lines += [it[at : at + _LINE_CHARS] for it in sentences for at in range(0, len(it) or 1, _LINE_CHARS)]
    return lines


def of_prompt(prompt: Prompt) -> str:
    """Render a prompt without call ids, which a provider invents, or the provider's own settings."""
    parts = [f"[model] {prompt.model}", f"[system]\n{prompt.system}"]
    parts += [f"[tool {it.name}]\n{it.description}\n{_json(it.parameters)}" for it in prompt.tools]
    return "\n".join([*parts, *of_messages(prompt.messages)])


def of_messages(messages: Iterable[Message]) -> list[str]:
    return [f"[{message.role}]\n{_said(message)}" for message in messages]


def of_event(data: Payload, *, masked: bool = False) -> str:
    """Render an event without ids and times. Compare the full text, and show the `masked` one."""

    def shown(value: Json) -> str:
        value = mask(value) if masked else value
        return to_json(value).decode() if _looks_like_json(value) else _json(value)

    match data:
        case e.RunStarted():
            return f"{data.target}\n{shown(data.input)}"
        case e.ModelCompleted():
            return _said(data.message)
        case e.ToolRequested():
            return f"{data.tool} {shown(data.arguments)}"
        case e.ToolCompleted():
            return f"{data.tool} returned\n{shown(data.result)}"
        case MemoryRequested():
            return "\n".join((data.query, *data.rewrites))
        case MemoryCompleted():
            return "\n".join(f"[{it.source}] {it.text}" for it in data.passages)
        case TimerStarted():
            return f"a sleep of {data.seconds:g} s"
        case SignalAwaited():
            return f"the signal {data.name}" + (f", with the key {shown(data.key)}" if data.key else "")
        case e.ReviewOpened():
            asked = {key: value for key, value in data.context.items() if key not in ("writes", "edit")}
            return f"{data.kind}: {data.message}\n{shown(asked)}\n{_terms(data)}"
        case e.ReviewDecided():
            value = None if data.value is None else shown(data.value)
            return "\n".join(filter(None, [data.decision, data.feedback, value]))
        case e.StepSucceeded():
            return f"succeeded\n{shown(data.output)}"
        case e.StepFailed() if data.output is not None:
            return f"failed ({data.error.code})\n{data.error.message}\n{shown(data.output)}"
        case e.StepFailed() | e.ToolFailed() | MemoryFailed():
            return f"failed ({data.error.code})\n{data.error.message}"
        case _:
            return data.TYPE.partition(".")[2]


def _terms(review: e.ReviewOpened) -> str:
    policy = review.policy.model_dump(mode="json", exclude_defaults=True)
    return "\n".join([f"options: {', '.join(review.options)}", *(f"{key}: {it}" for key, it in policy.items())])


def _looks_like_json(value: Json) -> bool:
    """Whether a string is valid JSON. It must then be quoted, to tell it from the value that it spells."""
    try:
        from_json(value if isinstance(value, str) else "")
    except ValueError:
        return False
    return True


def _said(message: Message) -> str:
    calls = message.tool_calls if isinstance(message, AssistantMessage) else ()
    images = [
        f"(image {image[:60]}…{image[-20:]}, {len(image)} characters)" for image in getattr(message, "images", ())
    ]
    images += [f"{it.label} (at {it.at}, {digest(it.url)[:12]})" for it in getattr(message, "attachments", ())]
    return "\n".join([message.text, *images, *(f"calls {it.name} {_json(it.arguments)}" for it in calls)]).strip("\n")


def _json(value: Json) -> str:
    return value if isinstance(value, str) else to_json(_sorted(value), indent=1).decode()


def _sorted(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [_sorted(each) for each in value] if isinstance(value, list | tuple) else value
