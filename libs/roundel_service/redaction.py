"""Replaces what `redact` lists by placeholders, and keeps each value for as long as a run holds its placeholder."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import to_json

from roundel_bus.connection import Connection
from roundel_bus.requester import REPLY_SECONDS, Requester, Tracer
from roundel_contracts.activations import Command
from roundel_contracts.base import Contract, Json
from roundel_contracts.conversation import Opaque, ToolCall
from roundel_contracts.problems import Refused
from roundel_contracts.redaction import Redaction
from roundel_contracts.requests import Request, SearchRuns
from roundel_service.attachments import released_after, upload_holder
from roundel_store import redacted_values
from roundel_store.database import Database
from roundel_values.pieces import LARGE_BYTES
from roundel_values.redaction import PLACEHOLDER, Substitute, ValueRedactor, placeholder, with_placeholders

T = TypeVar("T")
R = TypeVar("R", bound=Contract)

MAX_VALUES = 100_000
"""The most distinct values to redact in one request or result."""

_USER_FIELDS = {
    *("input", "metadata", "history", "content", "message", "tool_result", "value", "feedback", "data", "key", "task"),
    *("result", "output", "reason", "preview", "text", "q", "source", "place", "partial"),
}
"""The fields of requests and answers that hold data from people and tools."""
_DEFINITION_FIELDS = ("definition", "uses")
_VALUE_KEYS = ("args", "input", "for_each")
_TEXT_KEYS = ("prompt", "review", "task", "key")
"""The keys of a definition that hold users' text. `_VALUE_KEYS` are those that hold users' values."""
_UNREDACTED_REQUESTS = ("memory.", "plugins.")
"""Documents and memories are stored as they are, and are redacted as a run reads them."""


class RedactingAsker(Requester):
    """Takes listed values out of each search, and each command that brings data for a run, before it is sent."""

    def __init__(self, connection: Connection, tracer: Tracer, redactor: "Redactor") -> None:
        super().__init__(connection, tracer)
        self._redactor = redactor

    async def ask(
        self, request: Request[R], *, timeout: float = REPLY_SECONDS, patience: float = 0, is_long: bool = False
    ) -> R:
        caller = request if isinstance(request, SearchRuns) else request.__dict__.get("caller")
        if caller is None or request.NAME.startswith(_UNREDACTED_REQUESTS):
            return await super().ask(request, timeout=timeout, patience=patience, is_long=is_long)
        async with self._redactor.redact_request(caller.workspace, request) as hidden:
            return await super().ask(hidden, timeout=timeout, patience=patience, is_long=is_long)


class Redactor:
    """Replaces listed values by placeholders, stores the values, and looks them up again."""

    def __init__(self, database: Database, configured: Callable[[], Redaction]) -> None:
        self._database = database
        self._configured = configured

    async def redact(self, workspace: str, holder: str, message: T, revealed: Mapping[str, str] | None = None) -> T:
        """Return a request or an answer with placeholders, and store their values under the stream `holder`.

        `revealed` are the values, by placeholder, that were given to the tool that answers.
        """
        if revealed:
            message = _in_fields(message, partial(with_placeholders, values=revealed))
        if not (redaction := self._configured()):
            return message
        found, is_large = dict[str, None](), len(to_json(message)) > LARGE_BYTES

        async def replaced(substitute: Substitute) -> T:
            work = partial(_in_fields, message, partial(ValueRedactor(redaction).redact, substitute=substitute))
            result: T = await asyncio.to_thread(work) if is_large else work()
            return result

        await replaced(lambda kind, value: found.setdefault(value) or "")
        if not found:
            return message
        if len(found) > MAX_VALUES:
            detail = f"It has {len(found)} values to redact, and the limit is {MAX_VALUES}. Send fewer at once."
            raise Refused(413, "too_much_to_redact", detail)
        ids = await redacted_values.put(self._database, workspace, holder, list(found))
        return await replaced(lambda kind, value: placeholder(kind, ids[value]))

    @asynccontextmanager
    async def redact_request(self, workspace: str, request: T) -> AsyncIterator[T]:
        """Yield the request with placeholders. Their values outlast the block only if it commits them."""
        hidden = await self.redact(workspace, holder := upload_holder(), request)
        async with nullcontext() if hidden is request else released_after(self._database, holder):
            yield hidden

    async def values(self, workspace: str, placeholders: Collection[str]) -> dict[str, str]:
        """Return the value of each placeholder that the workspace has."""
        ids = {each: each.rpartition(":")[2] for each in placeholders if PLACEHOLDER.fullmatch(each)}
        found = await redacted_values.get(self._database, workspace, list(ids.values()))
        return {each: found[id] for each, id in ids.items() if id in found}


def _in_fields(message: Any, change: Callable[[Json], Json], is_user_data: bool = False) -> Any:
    """Apply `change` to the fields that hold users' data, and no others, so that no name or id is redacted."""
    if isinstance(message, ToolCall):
        return message.model_copy(update={"arguments": change(message.arguments)})
    if isinstance(message, Opaque):
        return message.model_copy(update={"data": _in_native_reply(message.data, change)})
    if isinstance(message, BaseModel):
        definitions = ("documents",) if isinstance(message, Command) else _DEFINITION_FIELDS
        changed = {}
        for name, old in message:
            new = _in_definition(old, change) if name in definitions else _in_fields(old, change, name in _USER_FIELDS)
            if new != old:  # A field that was not given must not come to count as given.
                changed[name] = new
        return message.model_copy(update=changed)
    if isinstance(message, tuple) and any(isinstance(each, BaseModel) for each in message):
        return tuple(_in_fields(each, change) for each in message)
    return change(message) if is_user_data else message


def _in_native_reply(value: Json, change: Callable[[Json], Json]) -> Json:
    """Apply `change` to a provider's or framework's own reply. Its keys are users' fields only inside arguments."""
    if isinstance(value, dict):
        return {
            key: change(item) if key in ("args", "arguments") else _in_native_reply(item, change)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_in_native_reply(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def _in_definition(value: Json, change: Callable[[Json], Json]) -> Json:
    """Apply `change` to the literal values and text of an inline definition, but not to its `approvers`."""
    if isinstance(value, list | tuple):
        return type(value)(_in_definition(each, change) for each in value)
    if not isinstance(value, dict):
        return value
    return {
        key: change(item)
        if key in _VALUE_KEYS or (key in _TEXT_KEYS and isinstance(item, str))
        else _in_definition(item, change)
        for key, item in value.items()
    }
