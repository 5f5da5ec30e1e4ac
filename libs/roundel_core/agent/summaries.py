"""Summaries of a conversation's older messages: what a model is shown and answers, and one made without a model."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from roundel_contracts.agent_options import MAX_TOPICS
from roundel_contracts.base import Json
from roundel_contracts.conversation import AssistantMessage, Message, ToolCall, ToolMessage
from roundel_core.agent import answers
from roundel_core.agent.conversation import weight
from roundel_core.agent.prompts import clipped, with_labels
from roundel_values.json_values import BadValue, as_text, shorten

SEGMENTS = ("task_overview", "key_decisions", "progress", "blockers", "open_items", "context", "next_steps")
"""The sections of a summary. Its topics follow in one more section, "Metadata"."""

SCHEMA: dict[str, Json] = {
    "type": "object",
    "properties": {
        **{segment: {"type": "string"} for segment in SEGMENTS},
        "topics": {"type": "array", "items": {"type": "string"}},
    },
    "required": [*SEGMENTS, "topics"],
    "additionalProperties": False,
}

_LINE_CHARS = 160
_REMINDER = re.compile(r"\[Reminder, (info|warning|critical)\] ")


@dataclass(frozen=True)
class Summary:
    segments: Mapping[str, str]
    """The text of each section, by the names in `SEGMENTS`. Any may be left out."""
    topics: Sequence[str] = field(default=())

    def text(self, most: int) -> str:
        """Render the summary in about `most` bytes, by shortening its longest sections."""
        topics = shorten(", ".join(self.topics), max(20, most // 10))
        texts = [self.segments.get(segment, "").strip() or "None." for segment in SEGMENTS]
        each = level([weight(text) for text in texts], most - weight(topics) - 160)
        headings = [segment.replace("_", " ").capitalize() for segment in SEGMENTS]
        parts = [f"## {heading}\n{clipped(text, max(each, 60))}" for heading, text in zip(headings, texts, strict=True)]
        return "\n".join([*parts, f"## Metadata\nTopics: {topics or 'none'}"])


Compressor: TypeAlias = Callable[[Sequence[Message]], Summary]
"""A function that summarises messages. It must be fast and do no IO. Entry point: `roundel.compressors`."""


def level(sizes: Sequence[int], room: int) -> int:
    """The highest cap on each size at which together they fit the room."""
    for nth, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - nth) > room:
            return max(0, room // (len(sizes) - nth))
        room -= size
    return max(sizes, default=0)


def transcript(messages: Sequence[Message], most: int) -> str:
    """The messages as text for a model to summarise. Like all wording, this must never change."""
    entries = []
    for message in messages:
        calls = message.tool_calls if isinstance(message, AssistantMessage) else ()
        made = "".join(f"\n(calls {call.name} with {as_text(call.arguments)})" for call in calls)
        entries.append(f"[{message.role}] {with_labels(message)}{made}")
    each = level([weight(entry) for entry in entries], most - 2 * len(entries))
    return clipped("\n\n".join(clipped(entry, max(each, 100)) for entry in entries), most)


def read(answer: str) -> Summary | None:
    """Parse a model's answer as a summary. None if it is not one."""
    try:
        value = answers.value_of(answer)
    except BadValue:
        return None
    if not isinstance(value, dict) or not any(value.get(segment) for segment in SEGMENTS):
        return None
    topics = value.get("topics")
    segments = {segment: _lines(value.get(segment) or "") for segment in SEGMENTS}
    return Summary(segments, [shorten(as_text(topic), 60) for topic in topics] if isinstance(topics, list) else ())


def extractive(messages: Sequence[Message], writes: Collection[str] = ()) -> Summary:
    """The start of every message, sorted by who said it. An earlier summary is carried on, segment by segment.

    Calls of the tools in `writes` have a segment to themselves, so that no number of reads can crowd them out.
    """
    lines: dict[str, list[str]] = {segment: [] for segment in SEGMENTS}
    calls: dict[str, ToolCall] = {}
    topics = Counter[str]()
    for message in messages:
        line = shorten(message.text, _LINE_CHARS)
        lines["context"] += [f"- {each.label}" for each in getattr(message, "attachments", ())]
        if isinstance(message, AssistantMessage):
            lines["progress"] += [f"- {line}"] if line else []
            calls = {call.id: call for call in message.tool_calls}
            topics.update(call.name for call in message.tool_calls)
        elif isinstance(message, ToolMessage):
            call = calls[message.call_id]
            segment = "key_decisions" if call.name in writes else "blockers" if message.is_error else "progress"
            lines[segment].append(f"- {call.name} {shorten(as_text(call.arguments), 80)}: {line}")
        elif message.replies and (carried := _segments_of(message.text)):
            for segment, text in carried.items():
                lines[segment].append(text)
        elif not _REMINDER.match(message.text):
            lines["context" if lines["task_overview"] else "task_overview"].append(f"- {shorten(message.text, 500)}")
            topics.update(re.findall(r"[^\W\d]{6,30}", line.lower()))
    segments = {segment: "\n".join(each) for segment, each in lines.items()}
    return Summary(segments, [topic for topic, _ in topics.most_common(MAX_TOPICS)])


COMPRESSORS: dict[str, Compressor] = {"extractive": extractive}


def _segments_of(text: str) -> dict[str, str]:
    _, found, summary = text.rpartition("## Task overview\n")
    pieces = re.split(r"^## (.*)\n", found + summary, flags=re.MULTILINE) if found else []
    named = zip((heading.lower().replace(" ", "_") for heading in pieces[1::2]), pieces[2::2], strict=True)
    return {segment: text.strip() for segment, text in named if segment in SEGMENTS and text.strip() != "None."}


def _lines(value: Json) -> str:
    return "\n".join(f"- {as_text(item)}" for item in value) if isinstance(value, list) else as_text(value)
