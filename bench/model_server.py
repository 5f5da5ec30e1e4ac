"""A model's server for the three wire formats, which costs next to nothing: it reads only the ends of a request.

A task says "Turns: N". The model then calls `fetch` N times, and answers. As providers do, it sends each token, and
each piece of a call's arguments, as an event in a chunk of its own, with the usual fields around it.
"""

import asyncio
import json
import re
import threading
from contextlib import contextmanager, suppress
from functools import cache

import uvloop

_TURNS = re.compile(rb"Turns: (\d+)")
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_ARGUMENTS = ('{"', "page", '":', "$TURN", "}")
_CALL_ID, _READ = "call_of_turn_$TURN", "$READ"


def _chat(words, calls):
    def chunk(choices, **more):
        about = {"id": "chatcmpl-" + "x" * 29, "object": "chat.completion.chunk", "created": 1_800_000_000}
        return about | {"model": "m", "system_fingerprint": "fp_0123456789", "choices": choices, **more}

    def delta(finish=None, **fields):
        return chunk([{"index": 0, "delta": fields, "logprobs": None, "finish_reason": finish}])

    yield delta(role="assistant", content="")
    yield from (delta(content=word) for word in words)
    if calls:
        yield delta(tool_calls=[{"index": 0, "id": _CALL_ID, "type": "function", "function": {"name": "fetch"}}])
        yield from (delta(tool_calls=[{"index": 0, "function": {"arguments": piece}}]) for piece in _ARGUMENTS)
    yield delta("tool_calls" if calls else "stop")
    yield chunk([], usage={"prompt_tokens": _READ, "completion_tokens": len(words)})
    yield "[DONE]"


def _responses(words, calls):
    text = {"type": "message", "id": "msg_" + "x" * 48, "content": [{"type": "output_text", "text": "".join(words)}]}
    call = {"type": "function_call", "call_id": _CALL_ID, "name": "fetch", "arguments": "".join(_ARGUMENTS)}
    place = {"item_id": text["id"], "output_index": 0, "content_index": 0, "sequence_number": 0}
    yield {"type": "response.created", "response": {"status": "in_progress"}}
    yield from ({"type": "response.output_text.delta", **place, "delta": word, "logprobs": []} for word in words)
    yield {"type": "response.output_item.done", "item": text}
    if calls:
        yield from ({"type": "response.function_call_arguments.delta", **place, "delta": it} for it in _ARGUMENTS)
        yield {"type": "response.output_item.done", "item": call}
    usage = {"input_tokens": _READ, "output_tokens": len(words)}
    yield {"type": "response.completed", "response": {"output": [text, call][: 1 + calls], "usage": usage}}


def _messages(words, calls):
    def block(index, start, kind, key, pieces):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": {"type": kind, key: it}} for it in pieces)
        yield {"type": "content_block_stop", "index": index}

    yield {"type": "message_start", "message": {"usage": {"input_tokens": _READ}}}
    yield from block(0, {"type": "text", "text": ""}, "text_delta", "text", words)
    if calls:
        start = {"type": "tool_use", "id": _CALL_ID, "name": "fetch", "input": {}}
        yield from block(1, start, "input_json_delta", "partial_json", _ARGUMENTS)
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": len(words)}}
    yield {"type": "message_stop"}


FORMATS = {"openai-compatible": _chat, "openai": _responses, "anthropic": _messages}


@cache
def _events(format, tokens, calls):
    def encoded(event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {event if event == '[DONE]' else json.dumps(event, separators=(',', ':'))}\n\n".encode()

    return [*map(encoded, FORMATS[format]([f"word{nth} " for nth in range(tokens)], calls))]


class ModelServer:
    """A fake model provider, whose attributes may be changed between runs."""

    def __init__(self, format):
        self.format, self.url = format, None
        self.tokens = 1
        """The tokens of text in each reply."""
        self.seconds_an_event = 0
        """The delay between a reply's events. At 0, a reply is written all at once."""
        self.on_request = lambda turn: None

    def events_a_run(self, turns):
        return turns * len(_events(self.format, self.tokens, True)) + len(_events(self.format, self.tokens, False))

    async def serve(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
                await self._reply(body, writer)
        writer.close()

    async def _reply(self, body, writer):
        _, answered, rest = body[-8192:].rpartition(b"call_of_turn_")
        turn = int(rest.partition(b'"')[0]) + 1 if answered else 0
        self.on_request(turn)
        events = _events(self.format, self.tokens, turn < int(_TURNS.search(body)[1]))
        filled = (it.replace(b"$TURN", b"%d" % turn).replace(b'"$READ"', b"%d" % (len(body) // 4)) for it in events)
        chunks = [b"%x\r\n%b\r\n" % (len(event), event) for event in filled]
        chunks[0], chunks[-1] = _HEAD + chunks[0], chunks[-1] + b"0\r\n\r\n"
        if not self.seconds_an_event:
            writer.write(b"".join(chunks))
            return
        began = (loop := asyncio.get_running_loop()).time()
        for nth, chunk in enumerate(chunks, 1):
            await asyncio.sleep(began + nth * self.seconds_an_event - loop.time())
            writer.write(chunk)


@contextmanager
def model_server(format):
    """Run a `ModelServer` on loopback, in a thread of this process."""
    model, loop = ModelServer(format), uvloop.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(model.serve, "127.0.0.1", 0, limit=2**24, backlog=1024))
    model.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield model
    finally:
        loop.call_soon_threadsafe(server.close)
