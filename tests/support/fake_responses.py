"""OpenAI's Responses API, with nothing stored."""

import itertools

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


class Responses:
    BASE, PATH = "/v1", "/responses"
    error = staticmethod(openai_error)

    def __init__(self):
        self._signed = set()

    def too_long(self, tokens, window):
        message = "Your input exceeds the context window of this model."
        return Refuses(400, message=message, code="context_length_exceeded")

    def read(self, body, headers):
        tools = [tool["name"] for tool in body.get("tools", ())]
        demand(body["input"], "Input must be provided.")
        demand(body.get("store") is False, "This fake stores nothing.")
        demand(body.get("max_output_tokens", 16) >= 16, "max_output_tokens is below the minimum of 16.")
        demand(len(body.get("prompt_cache_key", "")) <= 64, "prompt_cache_key is too long.")
        demand(not {"messages", "max_tokens", "response_format"} & set(body), "Unsupported parameter.")
        demand(all(map(TOOL_NAME.fullmatch, tools)), "A tool's name does not match the pattern.")
        for tool in body.get("tools", ()):
            check_openai_tool(tool["parameters"])
            check_openai_format({"schema": tool["parameters"], "strict": tool.get("strict", True)})
        turns, unanswered, seen = [], set(), set()
        for role, items in itertools.groupby(body["input"], _role):
            demand(role == "tool" or not unanswered, "No tool output found for a function call.")
            if role == "assistant":
                turns.append(self._reply(list(items), body["model"], unanswered, seen))
            elif role == "user":
                turns.extend(Turn(role, *_content(item, "input_text")) for item in items)
            else:
                for item in items:
                    demand(item["call_id"] in unanswered, "No tool call found for a function call output.")
                    unanswered.remove(item["call_id"])
                    turns.append(Turn(role, *_content({"content": item["output"]}, "input_text")))
        demand(not unanswered, "No tool output found for a function call.")
        schema = check_openai_format(body["text"]["format"]) if "format" in body.get("text", ()) else None
        return Request(body, body.get("instructions", ""), turns, tools, body.get("max_output_tokens"), schema)

    def _reply(self, items, model, unanswered, seen):
        turn = Turn("assistant")
        for place, item in enumerate(items):
            if item.get("type") == "reasoning":
                demand(item.get("encrypted_content"), "Items are not persisted when `store` is false.", 404)
                demand(place + 1 < len(items), "A reasoning item was provided without its required following item.")
                signed = signature(model, item["id"], item["summary"], place, items[place + 1].get("id"))
                demand(item["encrypted_content"] == signed, "The encrypted content could not be verified.")
                turn.signed = True
            elif item.get("type") == "function_call":
                id = item["call_id"]
                demand(0 < len(id) <= 64 and id not in seen, "A call_id is too long, or repeated.")
                demand(item.get("id", "fc").startswith("fc"), "Expected an ID that begins with 'fc'.")
                demand(TOOL_NAME.fullmatch(item["name"]), "A call's name does not match the pattern.")
                demand(turn.signed or id not in self._signed, "A call was provided without its reasoning item.")
                turn.tool_calls.append((item["name"], arguments_in(item["arguments"])))
                seen.add(id)
                unanswered.add(id)
            else:
                turn.text += _content(item, "output_text")[0]
        return turn

    def stream(self, speech):
        says, request, output = speech.says, speech.request, []

        def event(type, **fields):
            return {"type": f"response.{type}", "output_index": len(output), **fields}

        def done(item):
            yield event("output_item.done", item=item)
            output.append(item)

        yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
        speaks = says.text or not says.calls
        if says.signed:
            item = {"type": "reasoning", "id": f"rs_{speech.id}", "summary": [{"type": "summary_text", "text": "Hm."}]}
            yield event("output_item.added", item={**item, "summary": []})
            yield event("reasoning_summary_text.delta", delta="Hm.")
            if "reasoning.encrypted_content" in request.body.get("include", ()):
                following = f"msg_{speech.id}" if speaks else f"fc_{speech.id}_1"
                item["encrypted_content"] = signature(request.model, item["id"], item["summary"], 0, following)
            yield from done(item)
        if speaks:
            item, pieces = {"type": "message", "id": f"msg_{speech.id}", "role": "assistant"}, []
            yield event("output_item.added", item={**item, "status": "in_progress", "content": []})
            kind, key = ("refusal", "refusal") if speech.stop == "refusal" else ("output_text", "text")
            for piece in speech.pieces():
                pieces.append(piece)
                yield event(f"{kind}.delta", item_id=item["id"], content_index=0, delta=piece)
            yield from done({**item, "status": "completed", "content": [{"type": kind, key: "".join(pieces)}]})
        for id, name, fragments in speech.calls():
            item = {"type": "function_call", "id": f"fc_{id}", "call_id": f"call_{id}", "name": name, "arguments": ""}
            yield event("output_item.added", item=item)
            for part in fragments:
                item["arguments"] += part
                yield event("function_call_arguments.delta", item_id=item["id"], delta=part)
            if says.signed:
                self._signed.add(item["call_id"])
            yield from done({**item, "status": "incomplete" if speech.stop == "length" else "completed"})
        speech.go_on()
        reason = {"length": "max_output_tokens", "refusal": None if speaks else "content_filter"}
        reason = reason.get(speech.stop, speech.stop)
        usage = {
            "input_tokens": request.tokens,
            "output_tokens": speech.output_tokens,
            "input_tokens_details": cache_details(says),
        }
        response = {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": output,
            "usage": usage if says.usage else None,
        }
        yield {"type": f"response.{response['status']}", "response": response}


def _role(item):
    roles = {"function_call": "assistant", "reasoning": "assistant", "function_call_output": "tool"}
    return roles.get(item.get("type")) or item["role"]


def _content(item, kind):
    parts = item["content"] if isinstance(item["content"], list) else [{"type": kind, "text": item["content"]}]
    demand(
        all(part["type"] in (kind, "input_image", "input_file") for part in parts), f"Supported values are: '{kind}'."
    )
    images = [openai_image(part["image_url"]) for part in parts if part["type"] == "input_image"]
    files = [part.get("file_url") or openai_file(part) for part in parts if part["type"] == "input_file"]
    return "".join(part["text"] for part in parts if part["type"] == kind), [], images, files
