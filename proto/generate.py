"""Writes this folder's documents from the contracts. Run it with `make proto`; a test fails if they drift."""

import json
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from pkgutil import walk_packages

from pydantic.json_schema import models_json_schema

import roundel_contracts
from roundel_bus import streams, subjects
from roundel_contracts.configuration import Configuration
from roundel_contracts.conversation import Delta
from roundel_contracts.definitions import KINDS, Agent, Team
from roundel_contracts.events import PAYLOADS
from roundel_contracts.records import CloudEvent
from roundel_contracts.requests import REQUESTS, RunCommand, ToolAnswers
from roundel_contracts.tool_calls import QUEUE, CallTool
from roundel_gateway.app import GatewayApp

DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def documents() -> dict[str, str]:
    for module in walk_packages(
        roundel_contracts.__path__, "roundel_contracts."
    ):  # Which is what declares each request.
        import_module(module.name)
    made = {
        "openapi.json": GatewayApp().openapi(),
        "asyncapi.json": asyncapi(),
        "events.schema.json": events(),
        **{f"{kind}.schema.json": DIALECT | file_schema(model) for kind, model in KINDS.items()},
        "roundel.schema.json": DIALECT | Configuration.model_json_schema(),
    }
    return {name: json.dumps(document, indent=1, ensure_ascii=False) + "\n" for name, document in made.items()}


def file_schema(model: type[Agent] | type[Team]) -> dict:
    schema = model.model_json_schema()
    schema["required"].remove("name")  # In a file, it defaults to the file's.
    return schema


def schemas(models: list, prefix: str) -> tuple[dict, dict]:
    """A reference for each model, and all that those refer to."""
    references, found = models_json_schema([(each, "validation") for each in models], ref_template=prefix + "{model}")
    return {model: reference for (model, _), reference in references.items()}, found["$defs"]


def event_schema(type: str, references: dict) -> dict:
    """`data` is null if it is erased, or too large for NATS."""
    payload = PAYLOADS[type]
    data = {"anyOf": [references[payload], {"type": "null"}]}
    own = {"type": {"const": type}, "dataversion": {"const": payload.VERSION}, "data": data}
    return {"title": type, "allOf": [references[CloudEvent], {"properties": own}]}


def events() -> dict:
    references, definitions = schemas([CloudEvent, *PAYLOADS.values()], "#/$defs/")
    kinds = [event_schema(type, references) for type in sorted(PAYLOADS)]
    return DIALECT | {"title": "A Roundel event", "oneOf": kinds, "$defs": definitions}


def asyncapi() -> dict:
    replies = [request.reply_model() for request in REQUESTS.values()]
    models = [CloudEvent, Delta, CallTool, ToolAnswers, *PAYLOADS.values(), *REQUESTS.values(), *dict.fromkeys(replies)]
    references, definitions = schemas(models, "#/components/schemas/")
    channels = {
        "events": {
            "address": subjects.events("{workspace}", "{stream}", "{type}"),
            "description": f"Every committed event, at least once, in the JetStream stream {streams.EVENTS}.",
            "parameters": {"workspace": {}, "stream": {}, "type": {}},
            "messages": {
                type: {"contentType": "application/cloudevents+json", "payload": event_schema(type, references)}
                for type in sorted(PAYLOADS)
            },
        },
        "deltas": {
            "address": subjects.deltas("{workspace}", "{run}"),
            "description": "The text of answers as it is written, on core NATS. Any may be lost, and none is kept.",
            "parameters": {"workspace": {}, "run": {}},
            "messages": {"delta": {"payload": references[Delta]}},
        },
        "work": {
            "address": subjects.work("{queue}", "{request}"),
            "description": f"Internal. Tool calls that wait for a worker, in the work queue {streams.WORK}.",
            "parameters": {"queue": {"description": f"`{QUEUE}`, or `{QUEUE}-POOL`."}, "request": {}},
            "messages": {"call": {"payload": references[CallTool]}},
        },
        "handed-work": {
            "address": subjects.handed_work("{queue}", "{worker}", "{request}"),
            "description": "Internal. A workflow's tool calls for the worker that runs it, on core NATS.",
            "parameters": {"queue": {}, "worker": {}, "request": {}},
            "messages": {"call": {"payload": references[CallTool]}},
        },
        "backlog": {
            "address": subjects.backlog("{queue}"),
            "description": "Internal. How many calls wait for a slot on one worker, for others that have room.",
            "parameters": {"queue": {}},
            "messages": {"offer": {"payload": {"type": "integer"}}},
        },
        "tool-answers": {
            "address": subjects.tool_answers("{address}"),
            "description": f"Internal. {ToolAnswers.__doc__}",
            "parameters": {"address": {"description": "The `answer_to` of the calls."}},
            "messages": {"answers": {"payload": references[ToolAnswers]}},
        },
    }
    operations = {name: {"action": "send", "channel": {"$ref": f"#/channels/{name}"}} for name in channels}
    for name, request in sorted(REQUESTS.items()):
        by = "shard" if issubclass(request, RunCommand) else "pool" if "pool" in request.model_fields else None
        channels[name] = {
            "address": subjects.requests(f"{by}-{{{by}}}" if by else name.partition(".")[0], name),
            "description": f"Internal. {request.__doc__}",
            "parameters": {by: {}} if by else {},
            "messages": {"request": {"payload": references[request]}},
        }
        channels[f"{name}.reply"] = {
            "address": None,
            "messages": {"reply": {"payload": references[request.reply_model()]}},
        }
        operations[name] = {
            "action": "receive",
            "channel": {"$ref": f"#/channels/{name}"},
            "reply": {"channel": {"$ref": f"#/channels/{name}.reply"}},
        }
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Roundel on NATS", "version": version("roundel")},
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": operations,
        "components": {"schemas": definitions},
    }


if __name__ == "__main__":
    for name, text in documents().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
