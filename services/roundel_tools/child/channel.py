"""The socket between a worker and a child, and what crosses it. Each message is a pickled tuple after its length."""

import asyncio
import pickle
import socket
import struct
from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

from roundel_contracts.conversation import Effect, Stage
from roundel_contracts.policies import Policy

_LENGTH = struct.Struct("<Q")


def framed(*message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(body)) + body


def receive(connection: socket.socket) -> Any:
    """Read one message, blocking. This is for a process that has no event loop yet."""
    with connection.makefile("rb", buffering=0) as stream:
        (size,), body = _LENGTH.unpack(connection.recv(_LENGTH.size, socket.MSG_WAITALL)), b""
        while len(body) < size and (more := stream.read(size - len(body))):
            body += more
    return pickle.loads(body)


class ChildChannel(asyncio.Protocol):
    """One end of the socket. All that is sent in one turn of the event loop goes in one write."""

    def __init__(
        self, connection: socket.socket, on_message: Callable[..., None], on_disconnect: Callable[[], None]
    ) -> None:
        self._on_message, self._on_disconnect = on_message, on_disconnect
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport | None = None
        self._unread = bytearray()
        self._unsent: list[bytes] = []
        self._is_due = self._closed = False
        self._opening = self._loop.create_task(self._loop.create_unix_connection(lambda: self, sock=connection))

    def send(self, *message: object) -> None:
        self._unsent.append(framed(*message))
        if not self._is_due:
            self._is_due = True
            self._loop.call_soon(self.flush)

    def send_with_next(self, *message: object) -> None:
        self._unsent.append(framed(*message))

    def flush(self) -> None:
        self._is_due = False
        if self._transport and self._unsent:
            unsent, self._unsent = self._unsent, []
            if not self._transport.is_closing():
                self._transport.write(b"".join(unsent))

    def close(self) -> None:
        self._closed = True
        if self._transport:
            self._transport.abort()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        if self._closed:
            transport.abort()
        self.flush()

    def data_received(self, data: bytes) -> None:
        unread, at = self._unread, 0
        unread += data
        while (start := at + _LENGTH.size) <= len(unread):
            if (end := start + _LENGTH.unpack_from(unread, at)[0]) > len(unread):
                break
            self._on_message(*pickle.loads(unread[start:end]))
            at = end
        del unread[:at]

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_disconnect()


class ProcessRole(Enum):
    """The kind of work that a child process is given."""

    ALONE = "one call at a time"
    READS = "sync reads that have no state"
    ASYNC_READS = "async reads that have no state"
    STATE = "tools that share state"
    WORKFLOWS = "the runs of one workflow"


class CallSetup(NamedTuple):
    """What a child needs to take a call through the stages before its execution."""

    call: bytes
    """A `CallTool`, as it came over the bus."""
    grant: str | None
    data_urls: dict[str, str]
    revealed: dict[str, str]
    bad_reference: str | None
    cancelled: bool


class StageReply(NamedTuple):
    """The value that a stage gave, and the state of its call afterwards."""

    value: Any
    stages: list[Stage]
    policy: Policy | None
    needs_person: bool
    effect: Effect | None


class NeedsHistory(Exception):
    """This process does not have the coroutine that holds the call's tool."""


class ChildInternalError(Exception):
    """Roundel's own code failed in a child, which has logged it."""
