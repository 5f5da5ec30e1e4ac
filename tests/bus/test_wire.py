import random

import pytest

from roundel_bus.wire import FastClient, Message

SENT = [
    Message("a.b", "", b"plain", b""),
    Message("a", "12", b"MSG a 1 2\r\nno\r\n", b""),
    Message("é", "$JS.ACK.1.2", b"", b""),
    Message("a", "", b"", b"NATS/1.0 503\r\n\r\n"),
    Message("7", "34", b"\r\nPING\r\n", b"NATS/1.0\r\nName: value\r\n\r\n"),
    Message("a", "", b"x" * 5000, b"NATS/1.0\r\nName: value\r\n\r\n"),
]


def framed(message, sid=1):
    subject, reply, data, headers = message
    sizes = f"{len(headers)} {len(headers + data)}" if headers else f"{len(data)}"
    head = " ".join(filter(None, ["HMSG" if headers else "MSG", subject, str(sid), reply, sizes]))
    return f"{head}\r\n".encode() + headers + data + b"\r\n"


@pytest.mark.parametrize("cuts", [0, 1, 5, 200])
async def test_messages_are_read_the_same_wherever_the_stream_is_cut(cuts):
    for seed in range(100):
        chance, wire, taken = random.Random(seed), FastClient(), []
        wire._handlers[1] = taken.append
        sent = chance.choices(SENT, k=12)
        others = [b"", b"", b"", b"+OK\r\n", framed(SENT[0], sid=2)]
        stream = b"".join(framed(message) + chance.choice(others) for message in sent)
        places = sorted(chance.sample(range(len(stream)), cuts))
        for start, end in zip([0, *places], [*places, len(stream)], strict=True):
            await wire._ps.parse(stream[start:end])
        assert taken == sent, seed


async def test_a_taker_that_raises_keeps_no_later_message_from_being_read():
    wire, taken = FastClient(), []
    wire._handlers.update({1: lambda message: 1 / 0, 2: taken.append})
    await wire._ps.parse(framed(SENT[0], sid=1) + framed(SENT[1], sid=2))
    assert taken == [SENT[1]]
