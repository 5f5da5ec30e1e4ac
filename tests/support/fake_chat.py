"""Chat Completions, as strict as the strictest of OpenAI, Gemini, OpenRouter, vLLM and llama.cpp."""

from tests.support.fake_exchange import (
    TOOL_NAME,
    Refuses,
    Request,
    Turn,
    arguments_in,
    cache_details,
    check_openai_format,
    check_openai_tool,
    demand,
    openai_error,
    openai_file,
    openai_image,
    signature,
)


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def fragment(arguments=None, name=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


class ChatCompletions:
    BASE, PATH = "/v1", "/chat/completions"
    error = staticmethod(openai_error)

    def __init__(self):
        self._signed = set()
        self._details = {}
        """The `reasoning_details` that must come back with each call of a model with an OpenRouter name."""

    def too_long(self, tokens, window):
        message = f"This model's maximum context length is {window} tokens. However, you sent {tokens} tokens."
        return Refuses(400, message=message, code="context_length_exceeded")

    def read(self, body, headers):
        messages = list(body["messages"])
        system = messages.pop(0)["content"] if messages and messages[0]["role"] == "system" else ""
        tools = [tool["function"]["name"] for tool in body.get("tools", ())]
        demand(messages and body.get("tools") != [], "An array is too short.")
        demand(all(map(TOOL_NAME.fullmatch, tools)), "A tool's name does not match the pattern.")
        for tool in body.get("tools", ()):
            check_openai_tool(tool["function"]["parameters"])
        turns, unanswered, seen = [], set(), set()
        for message in messages:
            role, content = message["role"], message.get("content")
            demand(role in ("user", "assistant", "tool"), "A system message must be at the beginning.")
            demand(role == "tool" or not turns or turns[-1].role != role, "Conversation roles must alternate.")
            if role == "tool":
                demand(message["tool_call_id"] in unanswered, "A tool message must answer a preceding call.")
                unanswered.remove(message["tool_call_id"])
            else:
                demand(not unanswered, "Each tool call must be followed by a tool message.")
            parts = content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
            turn = Turn(role, "".join(part["text"] for part in parts if part["type"] == "text"))
            kinds = ("text", "image_url", "file") if role == "user" else ("text",)
            demand(all(part["type"] in kinds for part in parts), f"Supported values are: {kinds}.")
            turn.images = [openai_image(part["image_url"]["url"]) for part in parts if part["type"] == "image_url"]
            turn.files = [openai_file(part["file"]) for part in parts if part["type"] == "file"]
            for call in message.get("tool_calls", ())[:1] if body["model"].startswith("gemini") else ():
                demand("extra_content" in call, "A function call is missing its thought_signature.")
            if "tool_calls" in message and body["model"].startswith("deepseek"):
                demand("reasoning_content" in message, "The reasoning_content must be passed back.")
            for call in message.get("tool_calls", ()):
                demand(0 < len(call["id"]) <= 40 and call["id"] not in seen, "A call's id is too long, or repeated.")
                demand(TOOL_NAME.fullmatch(call["function"]["name"]), "A call's name does not match the pattern.")
                turn.tool_calls.append((call["function"]["name"], arguments_in(call["function"]["arguments"], 500)))
                turn.signed |= self._is_signed(call, message, body["model"])
                seen.add(call["id"])
                unanswered.add(call["id"])
            demand(turn.text.strip() or turn.images or turn.files or turn.tool_calls, "A message must not be empty.")
            turns.append(turn)
        demand(not unanswered, "Each tool call must be followed by a tool message.")
        schema = check_openai_format(body["response_format"]["json_schema"]) if "response_format" in body else None
        limit = body.get("max_tokens") or body.get("max_completion_tokens")
        # A grammar for the answer leaves the model no way to write a call.
        return Request(body, system, turns, [] if schema else tools, limit, schema)

    def _is_signed(self, call, message, model):
        if details := self._details.get(call["id"]):
            demand(message.get("reasoning_details") == details, "Invalid `signature` in `thinking` block.")
            return True
        if "extra_content" not in call and call["id"] not in self._signed:
            return False
        demand("extra_content" in call, "A function call is missing its thought_signature.")
        if call["extra_content"] == {"google": {"thought_signature": "skip_thought_signature_validator"}}:
            return False
        signed = _signature(model, call["id"], message.get("reasoning_content"))
        demand(call["extra_content"] == signed, "The thought signature is not valid.")
        return True

    def stream(self, speech):
        says, request, thought = speech.says, speech.request, f"Thinking of {speech.id}."
        yield delta(role="assistant", content="")
        routed = says.signed and request.model.startswith("anthropic/")
        if routed:
            text = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
            signed = {"signature": signature(thought)}
            hidden = [{"type": "reasoning.encrypted", "data": signature(nth), "index": 0} for nth in (1, 2)]
            pieces = [text | {"text": thought[:5], "signature": ""}, text | {"text": thought[5:]}, text | signed]
            yield from (delta(reasoning=each.get("text"), reasoning_details=[each]) for each in (*pieces, *hidden))
            self._details[f"call_{speech.id}_1"] = [text | signed | {"text": thought}, *hidden]
        elif says.signed:
            yield from (delta(reasoning_content=part) for part in (thought[:5], thought[5:]))
        for piece in speech.pieces():
            yield delta(content=piece)
        for index, (id, name, fragments) in enumerate(speech.calls()):
            yield fragment("", name, index=index, id=(id := f"call_{id}"), type="function")
            yield from (fragment(part, index=index) for part in fragments)
            if says.signed and index == 0 and not routed:
                self._signed.add(id)
                yield delta(tool_calls=[{"index": 0, "extra_content": _signature(request.model, id, thought)}])
        speech.go_on()
        reasons = {None: "tool_calls" if says.calls else "stop", "refusal": "content_filter"}
        yield delta(reasons.get(speech.stop, speech.stop))
        if says.usage and request.body.get("stream_options", {}).get("include_usage"):
            usage = {
                "prompt_tokens": request.tokens,
                "completion_tokens": speech.output_tokens,
                "total_tokens": request.tokens + speech.output_tokens,
                "prompt_tokens_details": cache_details(says),
            }
            yield {"choices": [], "usage": usage}
        yield b"data: [DONE]\n\n"


def _signature(*parts):
    return {"google": {"thought_signature": signature(*parts)}}
