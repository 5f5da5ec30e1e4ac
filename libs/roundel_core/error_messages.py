"""The wording of errors that many services give: invalid input, unknown names and unreadable runs."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import to_json

from roundel_contracts.base import PATTERN_HINTS, Json
from roundel_contracts.events import PAYLOADS
from roundel_contracts.ids import SAVED_TEAM_ID
from roundel_contracts.problems import Flaw, Path, Refused
from roundel_contracts.schedules import MAX_INPUT_BYTES

_A_MAPPING = "Give keys with values here."
_WORDING = {
    "missing": "This key is required. Add it.",
    "string_type": "Give text here. Put it in quotes if it looks like a number or a truth value.",
    "bool_type": "Write true or false here. In these files, yes and no are text.",
    "tuple_type": "Give a list here.",
    "list_type": "Give a list here.",
    "date_from_datetime_parsing": "Give a day, such as 2030-01-31.",
    "datetime_from_date_parsing": "Give a time, such as 2030-01-31T09:00:00Z.",
    "dict_type": _A_MAPPING,
    "model_type": _A_MAPPING,
    "model_attributes_type": _A_MAPPING,
}

_ALTERNATIVE = re.compile(r"bool|str|(dict|list|tuple)\[.*\]")
_SHAPES = {
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "string_type": "text",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "keys with values",
}


def not_found(kind: str, name: str, known: Iterable[str] = ()) -> Refused:
    return Refused(404, f"{kind}_not_found", unknown(kind, name, known))


def invalid(code: str, flaws: Sequence[Flaw]) -> Refused:
    more = f" And {len(flaws) - 5} more." if len(flaws) > 5 else ""
    return Refused(422, code, " ".join(map(str, flaws[:5])) + more, flaws[:100])


def unreadable(run: str, seq: int | None = None) -> Refused:
    which = f"Event {seq}" if seq else "An event"
    detail = f"{which} of {run} cannot be read: it is damaged, or from a later Roundel. See `roundel runs verify`."
    return Refused(409, "run_unreadable", detail)


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is not known, with the nearest name or else the known ones."""
    if kind in ("definition", "team", "workflow") and SAVED_TEAM_ID.fullmatch(name):
        remedy = f"give it a name first: `roundel teams store {name} NAME`, or POST /v1/saved-teams/{name}/store"
        return f"There is no {kind} {name!r}. If that is a saved team, {remedy}."
    if kind == "saved_team":
        return f"There is no saved team {name[:100]!r}. Find its id with `roundel teams search`."
    names = {each.lower(): each for each in sorted(known)}
    sentence = f"There is no {kind} {name[:100]!r}."
    server, of_a_server, _ = name[:100].partition("__")
    if kind == "tool" and server and of_a_server and not any(each.startswith(f"{server.lower()}__") for each in names):
        sentence += f" If {server} is an MCP server, it has listed no tools: see `mcp_server_down` in the log."
    if near := get_close_matches(name[:100].lower(), names, n=1, cutoff=0.7):
        return f"{sentence} Did you mean {names[near[0]]!r}?"
    if not names:
        return sentence
    listed = ", ".join(list(names.values())[:20])
    return f"{sentence} Choose from: {listed}{', …' if len(names) > 20 else '.'}"


def unknown_type(glob: str) -> str | None:
    """The error message for a glob that matches no event type. A misspelt one would silently match nothing."""
    if re.fullmatch(r"[a-z_.*]+", glob) and any(fnmatchcase(type, glob) for type in PAYLOADS):
        return None
    families = {f"{type.partition('.')[0]}.*" for type in PAYLOADS}
    return unknown("event type", glob, [*PAYLOADS, *families] if "." in glob else families)


def schedule_input_flaws(input: Json) -> list[Flaw]:
    message = f"A schedule's input may have {MAX_INPUT_BYTES} bytes. Shorten it."
    return [Flaw.at(("input",), message)] if len(to_json(input)) > MAX_INPUT_BYTES else []


def explain(errors: Iterable[Mapping[str, Any]], model: type[BaseModel] | None) -> list[Flaw]:
    """One flaw for each error that validating against `model` gave."""
    errors = list(_without_unions(errors))
    # Pydantic does not count an item that failed, and would call a list of such items too short.
    parents = {tuple(error["loc"][:n]) for error in errors for n in range(len(error["loc"]))}
    return [
        Flaw.at(tuple(part for part in error["loc"] if part != "[key]"), _message(error, model))
        for error in errors
        if not (error["type"] == "too_short" and tuple(error["loc"]) in parents)
    ]


def _without_unions(errors: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """Reduce Pydantic's errors for a union, of which it gives one for each alternative.

    Only errors inside the alternative that has the value's shape are kept. If none has, one error lists the shapes.

    Only what is wrong within the shape that it has is of use; and if it has none of them, which they are.
    """
    unions: dict[Path, list[Mapping[str, Any]]] = {}
    for error in errors:
        at = next((n for n, part in enumerate(error["loc"]) if _ALTERNATIVE.fullmatch(str(part))), None)
        if at is None:
            yield error
        else:
            unions.setdefault(tuple(error["loc"][:at]), []).append(error)
    for path, tried in unions.items():
        at = len(path)
        if not any("[" in each["loc"][at] for each in tried):  # They are keys that only look like types.
            yield from tried
        elif within := [each for each in tried if len(each["loc"]) > at + 1 or each["type"] not in _SHAPES]:
            yield from ({**each, "loc": (*path, *each["loc"][at + 1 :])} for each in within)
        else:
            shapes = ", or ".join(_SHAPES[each["type"]] for each in tried)
            yield {"loc": path, "type": "value_error", "ctx": {"error": f"Give {shapes} here."}}


def _message(error: Mapping[str, Any], model: type[BaseModel] | None) -> str:
    kind, context = error["type"], error.get("ctx", {})
    if kind == "extra_forbidden":
        return unknown("key", str(error["loc"][-1]), _keys_at(model, error["loc"][:-1]))
    if kind == "string_pattern_mismatch" and context["pattern"] in PATTERN_HINTS:
        return PATTERN_HINTS[context["pattern"]]
    if kind == "too_short":
        return f"List at least {context['min_length']}."
    if kind == "value_error":
        return str(context["error"])
    return _WORDING.get(kind) or f"{error['msg']}."


def _keys_at(model: type[BaseModel] | None, path: Path) -> list[str]:
    in_a_mapping = False
    for part in path:
        if model and isinstance(part, str) and not in_a_mapping and part in model.model_fields:
            annotation = model.model_fields[part].annotation
            model, in_a_mapping = _model_in(annotation), getattr(annotation, "__origin__", None) is dict
        else:
            in_a_mapping = False
    return [field.alias or name for name, field in model.model_fields.items()] if model else []


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
