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
"""Different ones, in one request or result."""

_OF_USERS = {
    *("input", "metadata", "history", "content", "message", "tool_result", "value", "feedback", "data", "key", "task"),
    *("result", "output", "reason", "preview", "text", "q", "source", "place", "partial"),
}
"""The fields of requests and answers that hold what people and tools have said."""
_DEFINITIONS = ("definition", "uses")
_GIVEN = ("args", "input", "for_each")
_WORDS = ("prompt", "review", "task", "key")
"""These two are the keys of a definition that hold users' data."""
_KEEP_NO_RUNS = ("memory.", "plugins.")
"""Documents and memories are stored as they are, and are redacted as a run reads them."""


class RedactingAsker(Requester):
    """Takes listed values out of each search, and each command that brings data for a run, before it is sent."""

    def __init__(self, connection: Connection, tracer: Tracer, redactor: "Redactor") -> None:
        super().__init__(connection, tracer)
        self._redactor = redactor

    async def ask(self, request: Request[R], *, timeout: float = REPLY_SECONDS, patience: float = 0) -> R:
        caller = request if isinstance(request, SearchRuns) else request.__dict__.get("caller")
        if caller is None or request.NAME.startswith(_KEEP_NO_RUNS):
            return await super().ask(request, timeout=timeout, patience=patience)
        async with self._redactor.redact_request(caller.workspace, request) as hidden:
            return await super().ask(hidden, timeout=timeout, patience=patience)


class Redactor:
    def __init__(self, database: Database, configured: Callable[[], Redaction]) -> None:
        self._database = database
        self._configured = configured

    async def redact(self, workspace: str, holder: str, said: T, revealed: Mapping[str, str] | None = None) -> T:
        """A request or an answer with placeholders, whose values the stream `holder` now holds.

        `revealed` are the values, by placeholder, that whoever answers was given.
        """
        if revealed:
            said = _in_fields(said, partial(with_placeholders, values=revealed))
        if not (redaction := self._configured()):
            return said
        found, is_large = dict[str, None](), len(to_json(said)) > LARGE_BYTES

        async def replaced(substitute: Substitute) -> T:
            work = partial(_in_fields, said, partial(ValueRedactor(redaction).redact, substitute=substitute))
            result: T = await asyncio.to_thread(work) if is_large else work()
            return result

        await replaced(lambda kind, value: found.setdefault(value) or "")
        if not found:
            return said
        if len(found) > MAX_VALUES:
            detail = f"It has {len(found)} values to redact, and the limit is {MAX_VALUES}. Send fewer at once."
            raise Refused(413, "too_much_to_redact", detail)
        ids = await redacted_values.put(self._database, workspace, holder, list(found))
        return await replaced(lambda kind, value: placeholder(kind, ids[value]))

    @asynccontextmanager
    async def redact_request(self, workspace: str, request: T) -> AsyncIterator[T]:
        """The request with placeholders. Their values are kept in the block, and after it if it commits them."""
        hidden = await self.redact(workspace, holder := upload_holder(), request)
        async with nullcontext() if hidden is request else released_after(self._database, holder):
            yield hidden

    async def values(self, workspace: str, placeholders: Collection[str]) -> dict[str, str]:
        """By placeholder, without those that the workspace does not have."""
        ids = {each: each.rpartition(":")[2] for each in placeholders if PLACEHOLDER.fullmatch(each)}
        found = await redacted_values.get(self._database, workspace, list(ids.values()))
        return {each: found[id] for each, id in ids.items() if id in found}


def _in_fields(said: Any, change: Callable[[Json], Json], of_users: bool = False) -> Any:
    """Only the fields that hold users' data are looked at, so that no name or id is taken for a value."""
    if isinstance(said, ToolCall):
        return said.model_copy(update={"arguments": change(said.arguments)})
    if isinstance(said, Opaque):
        return said.model_copy(update={"data": _in_native_reply(said.data, change)})
    if isinstance(said, BaseModel):
        definitions = ("documents",) if isinstance(said, Command) else _DEFINITIONS
        changed = {}
        for name, old in said:
            new = _in_definition(old, change) if name in definitions else _in_fields(old, change, name in _OF_USERS)
            if new != old:  # A field that was not given must not come to count as given.
                changed[name] = new
        return said.model_copy(update=changed)
    if isinstance(said, tuple) and any(isinstance(each, BaseModel) for each in said):
        return tuple(_in_fields(each, change) for each in said)
    return change(said) if of_users else said


def _in_native_reply(value: Json, change: Callable[[Json], Json]) -> Json:
    """Of a reply in a provider's or a framework's own form. Its keys are not users' fields, except in arguments."""
    if isinstance(value, dict):
        return {
            key: change(item) if key in ("args", "arguments") else _in_native_reply(item, change)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_in_native_reply(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def _in_definition(value: Json, change: Callable[[Json], Json]) -> Json:
    """Of a definition that comes with a run, the values and words that it spells out. Not its `approvers`."""
    if isinstance(value, list | tuple):
        return type(value)(_in_definition(each, change) for each in value)
    if not isinstance(value, dict):
        return value
    return {
        key: change(item)
        if key in _GIVEN or (key in _WORDS and isinstance(item, str))
        else _in_definition(item, change)
        for key, item in value.items()
    }
