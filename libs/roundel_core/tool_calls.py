"""Tool calls: when two are the same, which pool serves one, and how much of its result a model sees."""

from collections.abc import Collection, Mapping

from roundel_contracts.base import Json
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.pools import DEFAULT_POOL
from roundel_contracts.views import NewRun
from roundel_values.binary import without_base64
from roundel_values.json_values import as_text, digest

EXCERPT_CHARS = 50_000


def call_digest(tool: str, arguments: Json) -> str:
    return digest({"tool": tool, "arguments": arguments})


def call_identity(tool: ToolSpec, arguments: Json) -> str:
    """A hash of a call that ignores the order of keys, explicit defaults, and the difference of 5 and 5.0."""
    if isinstance(arguments, dict):
        defaults = defaults_of(tool)
        arguments = {key: it for key, it in arguments.items() if key not in defaults or defaults[key] != it}
    return call_digest(tool.name, _with_whole_numbers(arguments))[:32]


def defaults_of(tool: ToolSpec) -> dict[str, Json]:
    """The defaults that a tool's schema states, by parameter."""
    parameters = tool.parameters.get("properties")
    described = parameters.items() if isinstance(parameters, dict) else ()
    return {name: schema["default"] for name, schema in described if isinstance(schema, dict) and "default" in schema}


def _with_whole_numbers(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def excerpt_of(result: Json) -> str | None:
    """The part of a result that a model sees, or None if it sees all of it."""
    text = as_text(result)
    shown = truncate(without_base64(text, EXCERPT_CHARS), EXCERPT_CHARS)
    return None if shown == text else shown


def truncate(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[Cut: these are the first {limit} of {len(text)} characters.]"


def pool_of(tool: str, today: Mapping[str, ToolSpec], pinned: Mapping[str, ToolSpec], pools: Collection[str]) -> str:
    """The pool that serves a tool now, so moving it strands no run. For a removed tool, a pool that can report that."""
    if spec := today.get(tool):
        return spec.pool or DEFAULT_POOL
    spec = pinned.get(tool)
    return spec.pool if spec and spec.pool and spec.pool in pools else DEFAULT_POOL


def run_of_one_call(member: Mapping[str, str], arguments: Mapping[str, Json]) -> NewRun:
    """A run that makes one call of a tool or an action. Arguments go in as input, so none is read as a reference."""
    args = {key: f"${{input[{nth}]}}" for nth, key in enumerate(arguments)}
    team = {"name": "call", "strategy": "sequential", "members": [{**member, "args": args}]}
    return NewRun(definition=team, input=[*arguments.values()])
