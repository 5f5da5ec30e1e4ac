"""All that a program can be written against, and what in a later version would break such a program."""

import inspect
import json
from contextlib import suppress
from enum import EnumType
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path
from pkgutil import resolve_name

import typer

import roundel
from roundel_cli.main import app
from roundel_contracts.entry_points import EntryPointGroup
from tests.histories import manual, migrations
from tests.histories.names import names
from tests.histories.releases import VERSIONS, saved
from tests.histories.schemas import Comparison

PROTO = Path(__file__).parents[2] / "proto"
FILES = ("agent", "skill", "team", "workflow", "roundel")
MODULES = ("roundel", "roundel.strategies", "roundel.plugin", "roundel_models.provider")


def interface():
    return {
        "http": _read("openapi.json"),
        "events": _read("events.schema.json"),
        "files": {kind: _read(f"{kind}.schema.json") for kind in FILES},
        "commands": dict(_commands(typer.main.get_command(app), "roundel")),
        "python": dict(_python()),
        "shown": sorted(manual.shown()),
        "names": names(),
        "tools": _tools(),
        "migrations": migrations.digests(),
    }


def breaks(old, new):
    """Each way in which `new` fails a program that was written against `old`. It may offer more."""
    yield from _routes(old["http"], new["http"])
    kinds, events = {each["title"]: each for each in new["events"]["oneOf"]}, Comparison(old["events"], new["events"])
    for kind in old["events"]["oneOf"]:
        if (type := kind["title"]) not in kinds:
            yield f"{type} is gone"
        else:
            yield from events.given(*(_event(each) for each in (kind, kinds[type])), type)
    for kind, schema in old["files"].items():
        yield from Comparison(schema, new["files"][kind]).taken(schema, new["files"][kind], f"{kind} file")
    for part in ("commands", "python"):
        for name, called in old[part].items():
            yield from _call(name, called, new[part].get(name))
    for kind, offered in old["names"].items():
        yield from (f"the {kind} {name} is gone" for name in offered if name not in new["names"][kind])
    for name, spec in old["tools"].items():
        yield from _tool(f"the tool {name}", spec, new["tools"].get(name))
    for name, digest in old["migrations"].items():
        if new["migrations"].get(name) != digest:
            yield f"the migration {name} is not as it was released"


def _read(name):
    return json.loads((PROTO / name).read_text())


def _event(kind):
    envelope, own = kind["allOf"]
    return {"type": "object", "properties": {"envelope": envelope, "data": own["properties"]["data"]}}


def _routes(old, new):
    compare = Comparison(old, new)
    for path, verbs in old["paths"].items():
        for verb, before in verbs.items():
            where, after = f"{verb.upper()} {path}", new["paths"].get(path, {}).get(verb)
            if after is None:
                yield f"{where} is gone"
                continue
            if before.get("x-role") != after.get("x-role"):
                yield f"{where} needs another role"
            yield from compare.taken(_request(before), _request(after), where)
            yield from compare.given(_replies(before), _replies(after), where)


def _request(operation):
    parts = {each["name"]: each for each in operation.get("parameters", ())}
    parts |= operation.get("requestBody", {}).get("content", {})
    return _object(parts)


def _replies(operation):
    replies = {code: it for code, it in operation["responses"].items() if code.startswith("2")}
    return _object(
        {f"{code} {kind}": it for code, reply in replies.items() for kind, it in reply.get("content", {"": {}}).items()}
    )


def _object(parts):
    properties = {name: part.get("schema", {}) for name, part in parts.items()}
    return {
        "type": "object",
        "properties": properties,
        "required": [n for n, it in parts.items() if it.get("required")],
    }


def _tools():
    entries = distribution("roundel").entry_points.select(group=EntryPointGroup.TOOLS)
    return {entry.name: entry.load().spec.model_dump(mode="json") for entry in entries}


def _tool(name, old, new):
    if new is None:
        yield f"{name} is gone"
        return
    if new["effect"] != old["effect"]:
        yield f"{name} has another effect"
    schemas = old["parameters"], new["parameters"]
    yield from Comparison(*schemas).taken(*schemas, name)


def _call(name, old, new):
    if new is None:
        yield f"{name} is gone"
    elif new["in_order"][: len(old["in_order"])] != old["in_order"]:
        yield f"{name} takes its arguments in another order"
    else:
        yield from (f"{name} no longer takes {each}" for each in old["named"] if each not in new["named"])
        yield from (f"{name} now needs {each}" for each in new["needed"] if each not in old["needed"])


def _commands(command, name):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each not in arguments]
    needed = [f"argument {nth}" for nth, each in enumerate(arguments, 1) if each.required]
    yield (
        name,
        {
            "in_order": ["argument"] * len(arguments),
            "named": [flag for each in options for flag in (*each.opts, *each.secondary_opts)],
            "needed": needed + [each.opts[0] for each in options if each.required],
        },
    )
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {word}")


def _python():
    for module in map(import_module, MODULES):
        ours = [name for name, it in vars(module).items() if getattr(it, "__module__", None) == module.__name__]
        for name in getattr(module, "__all__", ours):
            if not name.startswith("_"):
                yield from _members(getattr(module, name), f"{module.__name__}.{name}")
    # What a release's manual showed is still looked for when today's no longer shows it.
    for name in sorted(manual.shown().union(*(saved(each, "interface")["shown"] for each in VERSIONS))):
        with suppress(ImportError, AttributeError):
            yield from _members(resolve_name(name), name)
    for client in (roundel.Client("http://127.0.0.1:9", "key"), roundel.AsyncClient("http://127.0.0.1:9", "key")):
        for name in dir(client):
            if not name.startswith("_") and type(part := getattr(client, name)).__module__.startswith("roundel."):
                yield from _members(type(part), f"{type(client).__name__}.{name}", made=False)


def _members(thing, name, *, made=True):
    if hasattr(thing, "model_rebuild"):  # A contract has no signature until it is built.
        thing.model_rebuild()
    yield name, _signature(thing if made and not isinstance(thing, EnumType) else None)
    for parent in getattr(thing, "__mro__", ()):
        if parent.__module__.startswith("roundel"):
            for each in (*vars(parent), *inspect.get_annotations(parent)):
                if not each.startswith(("_", "model_")):
                    member = getattr(thing, each, None)
                    yield f"{name}.{each}", _signature(member if inspect.isroutine(member) else None)


def _signature(thing):
    try:
        parameters = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        parameters = ()
    plain = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return {
        "in_order": [each.name for each in plain if each.kind != each.KEYWORD_ONLY],
        "named": [each.name for each in plain],
        "needed": [each.name for each in plain if each.default is each.empty],
    }
