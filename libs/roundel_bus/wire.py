"""A subclass of nats-py's client with fast paths for publishing and receiving.

Its own way gives each message a dictionary of headers, a queue and several coroutines, which was a fifth of all the
time that a step took. Connecting, reconnecting and the rest of the protocol stay nats-py's. This is the only file that
touches its private parts, and the reason that its version has an upper bound.
"""

import asyncio
import re
from collections.abc import Callable
from typing import NamedTuple

import structlog
from nats.aio.client import Client
from nats.aio.subscription import Subscription
from nats.aio.transport import TcpTransport
from nats.protocol.parser import AWAITING_CONTROL_LINE, Parser

MAX_UNSENT_BYTES = 32 * 1024 * 1024
LARGE_MESSAGE = "Roundel-Parcel"

_HEAD = re.compile(rb"(?:MSG|(H)MSG) (\S+) (\d+) +(?:(\S+) )??(?(1)(\d+) )(\d+)\r\n")
"""Subject, subscription, reply subject if any, size of the headers if any, and size of all."""

logger = structlog.get_logger()


class Message(NamedTuple):
    subject: str
    reply: str
    data: bytes
    headers: bytes
    """The raw header block, or empty."""

    @property
    def status(self) -> bytes:
        """The status of a message from the server itself, such as b"503" when nobody listens."""
        return self.headers[9:12] if self.headers[8:9] == b" " else b""

    @property
    def large_message_header(self) -> str:
        """The header line that refers to a large body in Postgres, if any, for forwarding the message."""
        return f"{LARGE_MESSAGE}: {key}\r\n" if (key := self.header(LARGE_MESSAGE)) else ""

    def header(self, name: str) -> str:
        return self.headers.partition(f"\r\n{name}: ".encode())[2].partition(b"\r\n")[0].decode()


MessageHandler = Callable[[Message], None]


class FastClient(Client):
    def __init__(self) -> None:
        super().__init__()
        self._handlers: dict[int, MessageHandler] = {}
        self._write_is_due = False
        self._ps = _Reader(self, self._handlers)

    def post(self, subject: str, body: bytes, reply: str = "", headers: str = "") -> bool:
        """Queue a message for sending. Return false if it cannot be sent now. Each header line ends in CRLF."""
        if self._status != Client.CONNECTED or self._pending_data_size > MAX_UNSENT_BYTES:
            return False
        if headers:
            size = len(headers) + 12
            head = f"HPUB {subject} {reply} {size} {size + len(body)}\r\nNATS/1.0\r\n{headers}\r\n"
        else:
            head = f"PUB {subject} {reply} {len(body)}\r\n"
        command = b"%b%b\r\n" % (head.encode(), body)
        if not self._write_is_due:
            self._write_is_due = True
            asyncio.get_running_loop().call_soon(self._write)
        self._pending.append(command)
        self._pending_data_size += len(command)
        return True

    def _write(self) -> None:
        """Write directly to the socket if it is keeping up. Otherwise nats-py waits for it and handles its errors."""
        self._write_is_due = False
        writer = self._transport._io_writer if isinstance(self._transport, TcpTransport) else None
        socket = writer.transport if writer and self._status == Client.CONNECTED else None
        if socket and not socket.is_closing() and not socket.get_write_buffer_size():
            pending, self._pending, self._pending_data_size = self._pending, [], 0
            socket.write(b"".join(pending))
        elif self._flush_queue and self._flush_queue.empty():
            self._flush_queue.put_nowait(asyncio.Future())

    async def listen(self, subject: str, take: MessageHandler, queue: str = "") -> Subscription:
        """Subscribe to a subject. `take` is called synchronously as each message is read, so it must be quick."""
        self._handlers[self._sid + 1] = take
        return await self.subscribe(subject, queue)

    def _remove_sub(self, sid: int, max_msgs: int = 0) -> None:
        self._handlers.pop(sid, None)
        super()._remove_sub(sid, max_msgs)

    async def _process_msg(self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        take = self._handlers.get(sid)
        if take is None:
            await super()._process_msg(sid, subject, reply, data, headers)
        else:
            _deliver(take, subject, reply, data, headers or b"")


class _Reader(Parser):
    """Parses whole messages directly from the received bytes. At anything else, nats-py's parser takes over."""

    def __init__(self, client: Client, handlers: dict[int, MessageHandler]) -> None:
        super().__init__(client)
        self._handlers = handlers

    async def parse(self, data: bytes = b"") -> None:
        at = 0
        if not self.buf and self.state == AWAITING_CONTROL_LINE:
            while head := _HEAD.match(data, at):
                _, subject, sid, reply, header_size, size = head.groups(b"")
                start, take = head.end(), self._handlers.get(int(sid))
                body, end = start + int(header_size or 0), start + int(size)
                if take is None or end + 2 > len(data):
                    break
                _deliver(take, subject, reply, data[body:end], data[start:body])
                at = end + 2
        if at < len(data):
            await super().parse(data[at:])


def _deliver(take: MessageHandler, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
    try:
        take(Message(subject.decode(), reply.decode(), data, headers))
    except Exception:  # An exception would end the loop that reads the connection.
        logger.exception("message_failed", subject=subject.decode(errors="replace"))
