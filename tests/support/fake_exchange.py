"""What a fake model is asked and what it answers, whatever the wire format."""

import hashlib
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from jsonschema import Draft202012Validator

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
CHARS_A_TOKEN = 4


@dataclass
class Turn:
    role: str
    """user, assistant or tool."""
    text: str = ""
    tool_calls: list = field(default_factory=list)
    """Pairs of (name, arguments)."""
    images: list = field(default_factory=list)
    files: list = field(default_factory=list)
    """The URL of each PDF."""
    signed: bool = False
    """True if the message came back with its reasoning intact."""


@dataclass
class Request:
    body: dict
    system: str
    messages: list
    tools: list
    """The names of those that may be called."""
    max_tokens: int | None
    schema: dict | None

    def __post_init__(self):
        self.model = self.body["model"]
        self.replies = sum(turn.role == "assistant" for turn in self.messages)
        calls = [call for turn in self.messages for call in turn.tool_calls]
        rest = [json.dumps(part, ensure_ascii=False) for part in (*calls, *self.body.get("tools", ()))]
        self.tokens = tokens_in(sum(map(len, [self.system, *(turn.text for turn in self.messages), *rest])))
        self.billed = None


@dataclass
class Says:
    text: str | Iterable[str] = ""
    """An iterable may block, or be endless. It is closed when a write finds the client gone."""
    calls: Iterable = ()
    """Pairs of (name, arguments). Arguments that are a string are sent as they are."""
    signed: bool = False
    """True if the model reasons first, and demands that reasoning back."""
    cut: bool = False
    """The connection breaks before the end: inside the last call's arguments, if there are calls."""
    usage: bool = True
    output_tokens: int | None = None
    """What to report and bill. Above the request's limit, the answer stops there, for length."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    stop: str | None = None
    """`length`, `refusal`, or a stop reason to send as it is."""


@dataclass
class Refuses(Exception):
    status: int
    retry_after: float | str | None = None
    message: str = "The fake was told to refuse."
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """Exactly these chunks: each an event, or bytes."""

    chunks: Iterable
    status: int = 200
    content_type: str = "text/event-stream"


class Speech:
    """One answer as it is given. A format reads `pieces`, then `calls`, then `stop` and `output_tokens`."""

    def __init__(self, says, request, id):
        self.says, self.request, self.id, self.stop = says, request, id, says.stop
        self._chars, self._limit = 0, request.max_tokens or math.inf
        self._spend("")

    def pieces(self):
        text = self.says.text
        for piece in re.findall(r"\s*\S{1,16}|\s+", text) if isinstance(text, str) else text:
            if not self._spend(piece):
                return
            yield piece

    def calls(self):
        """Each as its id, its name and the fragments of its arguments."""
        for nth, (name, arguments) in enumerate(self.says.calls, 1):
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            whole = self._spend(text) and not (self.says.cut and nth == len(self.says.calls))
            yield f"{self.id}_{nth}", name, self._fragments(text, whole)

    def go_on(self):
        if self.says.cut:
            raise ConnectionAbortedError

    def _fragments(self, text, whole):
        yield text[: len(text) // 2]
        if whole:
            yield text[len(text) // 2 :]
        else:
            self.go_on()

    def _spend(self, text):
        self._chars += len(text)
        self.output_tokens = min(self.says.output_tokens or tokens_in(self._chars), self._limit)
        self.request.billed = self.request.tokens, self.output_tokens
        if max(tokens_in(self._chars), self.says.output_tokens or 0) > self._limit:
            self.stop = "length"
        return tokens_in(self._chars) <= self._limit


def tokens_in(chars):
    return math.ceil(chars / CHARS_A_TOKEN)


def signature(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def demand(condition, message, status=400):
    if not condition:
        raise Refuses(status, message=message)


def openai_image(url):
    demand(re.match(r"https://|data:image/(png|jpe?g|gif|webp);base64,", url), "Invalid image URL.")
    return url


def openai_file(file):
    demand(file.get("filename", "").endswith(".pdf"), "Missing required parameter: 'filename', of a supported type.")
    demand(file.get("file_data", "").startswith("data:application/pdf;base64,"), "Invalid file data.")
    return file["file_data"]


def arguments_in(text, status=400):
    try:
        return json.loads(text)
    except ValueError:
        raise Refuses(status, message="Failed to parse tool call arguments as JSON.") from None


def objects_in(schema):
    """Every schema of an object within a schema."""
    if isinstance(schema, dict) and schema.get("type") == "object":
        yield schema
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from objects_in(part)


def check_openai_format(format):
    demand(format["schema"].get("type") == "object", "The schema must be of type 'object'.")
    for each in objects_in(format["schema"]) if format.get("strict") else ():
        demand(each.get("additionalProperties") is False, "'additionalProperties' is required to be false.")
        demand(set(each.get("required", ())) == set(each.get("properties", ())), "'required' must hold every key.")
    return format["schema"]


def schemas_in(schema):
    """A schema, and every schema within it."""
    if not isinstance(schema, dict):
        return
    yield schema
    named = [part for key in ("properties", "$defs", "definitions") for part in schema.get(key, {}).values()]
    listed = [part for key in ("anyOf", "oneOf", "allOf", "prefixItems") for part in schema.get(key, ())]
    for part in (*named, *listed, schema.get("items"), schema.get("additionalProperties")):
        yield from schemas_in(part)


@cache
def _is_json_schema(text):
    formats = Draft202012Validator.FORMAT_CHECKER
    return Draft202012Validator(Draft202012Validator.META_SCHEMA, format_checker=formats).is_valid(json.loads(text))


def _check_tool(schema):
    demand(_is_json_schema(json.dumps(schema)), "JSON schema is invalid. It must match JSON Schema draft 2020-12.")
    demand(schema.get("type") == "object", "The schema must have type 'object'.")
    demand(not {"oneOf", "anyOf", "allOf"} & set(schema), "oneOf, allOf and anyOf are not supported at the top level.")


def check_openai_tool(schema):
    _check_tool(schema)
    demand(not {"enum", "not"} & set(schema), "enum and not are not supported at the top level.")
    demand("properties" in schema, "Object schema missing properties.")
    for each in schemas_in(schema):
        demand("items" in each or "array" not in each.get("type", ()), "Array schema missing items.")


def check_anthropic_tool(schema):
    _check_tool(schema)
    for key in (key for each in schemas_in(schema) for key in each.get("properties", ())):
        demand(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key), "Property keys should match the pattern.")


def cache_details(says):
    return {"cached_tokens": says.cached_tokens, "cache_write_tokens": says.cache_write_tokens}


def openai_error(refusal):
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    return {"error": {"message": refusal.message, "type": kind, "param": None, "code": refusal.code}}
