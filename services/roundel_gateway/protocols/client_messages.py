"""Converts a client's chat messages to a run's input and history."""

import re
from collections.abc import Sequence
from contextlib import suppress

from roundel_contracts.base import PATTERN_HINTS, Json
from roundel_contracts.conversation import Turn, TurnCall
from roundel_contracts.problems import Flaw, Path
from roundel_contracts.views import THREAD_PATTERN
from roundel_gateway.protocols.transport import bad_request
from roundel_values.json_values import BadValue, as_text, parse

MAX_MESSAGES = 10_000


def instructions(content: Json) -> Turn:
    """A client's system message as a user turn. Only the definition sets the system prompt."""
    return Turn(role="user", content=f"The application that I am using says:\n{as_text(content)}")


def answer(content: Json, calls: list[TurnCall]) -> Turn:
    """An assistant turn. Without tool calls it equals the answer that its run stored, and so is not stored again."""
    turn = Turn(role="assistant", content=content)
    return {**turn, "tool_calls": calls} if calls else turn


def attachment(type: str, url: str, name: Json, path: Path) -> Json:
    if not url.startswith(("https://", "data:")):
        raise bad_request(Flaw.at(path, "Give a file's own bytes, or an https: URL."))
    return {"type": type, "url": url, **({"name": name} if name and isinstance(name, str) else {})}


def content_of(parts: list[Json]) -> Json:
    """Join texts and attachments into one value, which is a string if all are text."""
    return "\n\n".join(parts) if all(isinstance(part, str) for part in parts) else parts


def call_of(id: str, name: str, arguments: str) -> TurnCall:
    with suppress(BadValue):
        return TurnCall(id=id, name=name, arguments=parse(arguments, max_depth=32))
    return TurnCall(id=id, name=name, arguments=arguments)


def thread(id: str, path: Path) -> str:
    if not re.fullmatch(THREAD_PATTERN, id):
        raise bad_request(Flaw.at(path, PATTERN_HINTS[THREAD_PATTERN]))
    return id


def split(turns: Sequence[Turn]) -> tuple[Json, tuple[Turn, ...]]:
    if not turns or turns[-1]["role"] != "user" or not as_text(turns[-1]["content"] or "").strip():
        raise bad_request(Flaw.at(("messages",), "End them with a message from the user that says something."))
    return turns[-1]["content"], tuple(turns[:-1])
