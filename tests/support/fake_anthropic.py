"""Anthropic's Messages API, for a model that binds its thinking to all that came before."""

import itertools
import json
import re

from tests.support.fake_exchange import (
    TOOL_NAME,
    Refuses,
    Request,
    Turn,
    check_anthropic_tool,
    demand,
    objects_in,
    signature,
)

_ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_UNSUPPORTED = re.compile(r'"(minimum|maximum|multipleOf|minLength|maxLength|maxItems)": \d')


class Messages:
    BASE, PATH = "", "/v1/messages"

    def __init__(self):
        self._signed = {}
        """The prefix that each call which came with thinking is bound to."""

    def error(self, refusal):
        kind = _ERRORS.get(refusal.status, "api_error" if refusal.status >= 500 else "invalid_request_error")
        details = {"details": {"error_code": refusal.code}} if refusal.code else {}
        return {"type": "error", "error": {"type": kind, "message": refusal.message, **details}}

    def too_long(self, tokens, window):
        return Refuses(400, message=f"prompt is too long: {tokens} tokens > {window} maximum")

    def read(self, body, headers):
        messages, tools = body["messages"], [tool["name"] for tool in body.get("tools", ())]
        demand(headers.get("anthropic-version"), "anthropic-version: header is required")
        demand(not {"temperature", "top_p", "top_k"} & set(body), "Sampling parameters are not supported.")
        demand(messages and messages[0]["role"] == "user", "The first message must use the user role.")
        demand(messages[-1]["role"] == "user", "This model does not support assistant message prefill.")
        demand(all(map(TOOL_NAME.fullmatch, tools)), "A tool's name does not match the pattern.")
        for tool in body.get("tools", ()):
            check_anthropic_tool(tool["input_schema"])
        demand(json.dumps(body).count('"cache_control": {') <= 4, "At most 4 blocks may have cache_control.")
        turns, unanswered, seen = [], set(), set()
        for place, message in enumerate(messages):
            blocks = _blocks(message["content"])
            demand(blocks, "All messages must have non-empty content.")
            for block in itertools.takewhile(lambda block: block["type"] == "tool_result", list(blocks)):
                demand(block["tool_use_id"] in unanswered, "Unexpected tool_use_id found in tool_result blocks.")
                demand(block.get("content") or not block.get("is_error"), "An error's content cannot be empty.")
                unanswered.remove(blocks.pop(0)["tool_use_id"])
                turns.append(_turn("tool", _blocks(block.get("content", []))))
            demand(not unanswered, "tool_use ids were found without tool_result blocks immediately after.")
            demand(all(block["type"] != "tool_result" for block in blocks), "tool_result blocks must come first.")
            turn = _turn(message["role"], blocks)
            for call in (block for block in blocks if block["type"] == "tool_use"):
                demand(tools, "Requests which include tool_use or tool_result blocks must define tools.")
                demand(re.fullmatch(r"[A-Za-z0-9_-]+", call["id"]), "tool_use.id does not match the pattern.")
                demand(call["id"] not in seen, "tool_use ids must be unique.")
                demand(TOOL_NAME.fullmatch(call["name"]), "tool_use.name does not match the pattern.")
                demand(isinstance(call["input"], dict), "tool_use.input should be a valid dictionary.")
                turn.tool_calls.append((call["name"], call["input"]))
                seen.add(call["id"])
                unanswered.add(call["id"])
            turn.signed = self._is_signed(blocks, body, place)
            turns.extend([turn] if blocks else [])
        offered = [] if body.get("tool_choice") == {"type": "none"} else tools
        return Request(body, _text(body.get("system", [])), turns, offered, body["max_tokens"], _schema(body))

    def _is_signed(self, blocks, body, place):
        if any(block["type"] in ("thinking", "redacted_thinking") for block in blocks):
            intact = blocks[:2] == _thinking(_prefix(body, place))
            demand(intact, "Thinking blocks cannot be modified, and nor can what came before them.")
            return True
        # Thinking may be left out once what it was bound to has changed, and from any turn but the last.
        for block in blocks if place == len(body["messages"]) - 2 else ():
            bound = self._signed.get(block.get("id"))
            demand(not bound or bound != _prefix(body, place), "The last assistant turn must start with its thinking.")
        return False

    def stream(self, speech):
        says, request, indexes = speech.says, speech.request, itertools.count()

        def block(start, kind=None, key=None, parts=(), last=None):
            index = next(indexes)
            yield {"type": "content_block_start", "index": index, "content_block": start}
            for delta in itertools.chain(({"type": kind, key: part} for part in parts), [last] if last else []):
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}

        cache = {"cache_read_input_tokens": says.cached_tokens, "cache_creation_input_tokens": says.cache_write_tokens}
        usage = {"input_tokens": request.tokens - sum(cache.values()), **cache, "output_tokens": 1}
        usage = {"usage": usage} if says.usage else {}
        yield {"type": "message_start", "message": {"role": "assistant", "content": [], **usage}}
        yield {"type": "ping"}
        prefix = says.signed and _prefix(request.body, len(request.body["messages"]))
        if prefix:
            thinking, redacted = _thinking(prefix)
            start, last = {"type": "thinking", "thinking": ""}, {"type": "signature_delta", "signature": prefix}
            yield from block(start, "thinking_delta", "thinking", thinking["thinking"], last)
            yield from block(redacted)
        if says.text:
            yield from block({"type": "text", "text": ""}, "text_delta", "text", speech.pieces())
        for id, name, fragments in speech.calls():
            self._signed[id := f"toolu_{id}"] = prefix
            start = {"type": "tool_use", "id": id, "name": name, "input": {}}
            yield from block(start, "input_json_delta", "partial_json", fragments)
        speech.go_on()
        reason = {None: "tool_use" if says.calls else "end_turn", "length": "max_tokens"}.get(speech.stop, speech.stop)
        usage = {"usage": {"output_tokens": speech.output_tokens}} if says.usage else {}
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, **usage}
        yield {"type": "message_stop"}


def _thinking(prefix):
    redacted = {"type": "redacted_thinking", "data": signature(prefix)}
    return [{"type": "thinking", "thinking": "Hm.", "signature": prefix}, redacted]


def _prefix(body, place):
    """A mark for the cache is no part of it."""
    messages = [
        (message["role"], [block | {"cache_control": None} for block in _blocks(message["content"])])
        for message in body["messages"][:place]
    ]
    return signature(body["model"], _text(body.get("system", [])), body.get("tools"), messages)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _text(content):
    texts = [block["text"] for block in _blocks(content) if block["type"] == "text"]
    demand(all(text.strip() for text in texts), "Text content blocks must contain non-whitespace text.")
    return "\n\n".join(texts)


def _turn(role, blocks):
    images, files = ([_source(block) for block in blocks if block["type"] == kind] for kind in ("image", "document"))
    return Turn(role, _text(blocks), images=images, files=files)


def _source(block):
    source = block["source"]
    if source["type"] == "url":
        demand(source["url"].startswith("https://"), "Only HTTPS URLs are supported.")
        return source["url"]
    kinds = ("image/jpeg", "image/png", "image/gif", "image/webp") if block["type"] == "image" else ("application/pdf",)
    demand(source["media_type"] in kinds, "Unsupported media_type.")
    return f"data:{source['media_type']};base64,{source['data']}"


def _schema(body):
    schema = body.get("output_config", {}).get("format", {}).get("schema")
    closed = all(each.get("additionalProperties") is False for each in objects_in(schema))
    demand(closed, "For 'object' type, 'additionalProperties' must be explicitly set to false.")
    demand(not _UNSUPPORTED.search(json.dumps(schema)), "The schema has a constraint that is not supported.")
    return schema
