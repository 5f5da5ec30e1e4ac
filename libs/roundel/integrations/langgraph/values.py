"""A node's update or a tool's result as JSON, in which a message that the log has already is only a number."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import Send
from pydantic import BaseModel

from roundel.integrations.values import TYPE, Codec
from roundel_contracts.base import Json
from roundel_values.json_values import digest

_KNOWN, _ID = "$messages", "$id"


class MessageCodec(Codec):
    """Stores known messages and their ids as numbers, since LangGraph gives them new ids on each replay."""

    def __init__(self, known: list[BaseMessage]) -> None:
        self._known = known
        self._numbers = {each.id: nth for nth, each in enumerate(known) if each.id and len(each.id) > 30}
        self._by_id = {each.id: nth for nth, each in enumerate(known)}

    def dump(self, value: Any) -> Json:
        if type(value) is str and value in self._numbers:
            return {_ID: self._numbers[value]}
        if isinstance(value, BaseMessage) and (nth := self._number_of(value)) is not None:
            return {_KNOWN: nth}
        if isinstance(value, list) and len(value) > 1 and isinstance(value[0], BaseMessage):
            first = self._number_of(value[0]) or 0
            pairs = zip(value, self._known[first:], strict=False)
            same = next((nth for nth, (a, b) in enumerate(pairs) if a != b), min(len(value), len(self._known) - first))
            if same > 1:
                return {_KNOWN: first, "count": same, "then": self.dump(value[same:])}
        if isinstance(value, Send):
            return {TYPE: "Send", "value": self.dump({"node": value.node, "arg": value.arg, "timeout": value.timeout})}
        return super().dump(value)

    def load(self, data: Json) -> Any:
        match data:
            case {"$messages": first, "count": count, "then": rest}:
                return [*self._known[first : first + count], *self.load(rest)]
            case {"$messages": nth}:
                return self._known[nth]
            case {"$id": nth}:
                return self._known[nth].id
            case {"$type": "Send", "value": value}:
                return Send(**self.load(value))
        return super().load(data)

    def _number_of(self, message: BaseMessage) -> int | None:
        nth = self._by_id.get(message.id)
        return nth if nth is not None and self._known[nth] == message else None


class _Outline(MessageCodec):
    def dump(self, value: Any) -> Json:
        if isinstance(value, BaseMessage):
            return [value.type, Codec.dump(self, value.content), Codec.dump(self, getattr(value, "tool_calls", None))]
        return [self.dump(each) for each in value] if isinstance(value, list) else super().dump(value)

    def other(self, value: Any) -> Json:
        return type(value).__qualname__


def digest_of(state: object, known: list[BaseMessage]) -> str:
    return digest(_Outline(known).dump(state))[:16]


def messages_in(value: Any, depth: int = 3) -> Iterator[BaseMessage]:
    if isinstance(value, BaseMessage):
        yield value
    elif depth and isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from messages_in(each, depth - 1)
    elif depth and (isinstance(value, BaseModel) or is_dataclass(value)):
        yield from messages_in(getattr(value, "__dict__", {}), depth)
