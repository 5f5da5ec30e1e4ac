"""An exposed definition or tool as an MCP tool: its schemas, the run that a call asks for, and that run's result."""

from dataclasses import dataclass

import mcp_types as types

from roundel_contracts.base import Json
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Agent, Team
from roundel_contracts.problems import Flaw
from roundel_contracts.views import NewRun
from roundel_core.error_messages import invalid
from roundel_core.expressions.schemas import schema_errors
from roundel_core.tool_calls import call_identity, run_of_one_call
from roundel_gateway.protocols.exposed import output_schema

_METADATA = {"protocol": "mcp"}


@dataclass(frozen=True)
class ServedDefinition:
    target: Agent | Team

    def listed(self) -> types.Tool:
        target, takes, gives = self.target, _inlined(self.target.input_schema), _inlined(output_schema(self.target))
        if not _is_an_object(takes):
            of_an_agent = {"type": "string", "description": "What you want of it."}
            takes = _under("input", takes or (of_an_agent if self._needs_input else {}), required=self._needs_input)
        if gives and not _is_an_object(gives):
            gives = _under("result", gives, required=True)
        description = target.description or f"Runs the {target.kind} {target.name}."
        return types.Tool(name=target.name, description=description, input_schema=takes or {}, output_schema=gives)

    def run_for(self, arguments: dict[str, Json]) -> tuple[NewRun, Json]:
        """The run for a call, and the content that identifies the call. The input is validated as the run starts."""
        input: Json = arguments
        if not _is_an_object(_inlined(self.target.input_schema)):
            if arguments.keys() - {"input"} or (self._needs_input and not arguments):
                raise invalid("invalid_input", [Flaw.at((), "Give one argument, `input`.")])
            input = arguments.get("input")
        return NewRun(target=self.target.name, input=input, metadata=_METADATA), input

    @property
    def _needs_input(self) -> bool:
        schema = self.target.input_schema
        return bool(schema_errors(None, schema)) if schema else isinstance(self.target, Agent)


@dataclass(frozen=True)
class ServedTool:
    spec: ToolSpec

    def listed(self) -> types.Tool:
        spec = self.spec
        hints = types.ToolAnnotations(read_only_hint=spec.effect == "read")
        return types.Tool(name=spec.name, description=spec.description, input_schema=spec.parameters, annotations=hints)

    def run_for(self, arguments: dict[str, Json]) -> tuple[NewRun, Json]:
        """The run for a call, and its identity. Validation is strict, so a retry with "5" for 5 cannot pass as new."""
        if flaws := schema_errors(arguments, self.spec.parameters, formats=False):
            raise invalid("invalid_input", flaws)
        new = run_of_one_call({"tool": self.spec.name}, dict(sorted(arguments.items())))
        overrides = {"definition": {**(new.definition or {}), "name": self.spec.name}, "metadata": _METADATA}
        return new.model_copy(update=overrides), call_identity(self.spec, arguments)


def structured(target: Agent | Team, output: Json) -> Json:
    """A run's output in the form that `listed` gives its schema."""
    if (schema := _inlined(output_schema(target))) and not _is_an_object(schema):
        return {"result": output}
    return output if isinstance(output, dict) else None


def _inlined(schema: dict[str, Json] | None) -> dict[str, Json] | None:
    """Resolve a schema that is only a `$ref` into its own `$defs`, as a workflow's model schema is."""
    match schema:
        case {"$ref": str(reference), "$defs": dict(known), **rest} if rest.keys() <= {"title", "description"}:
            if isinstance(found := known.get(reference.removeprefix("#/$defs/")), dict) and "$defs" not in found:
                return {**found, **rest, "$defs": known}
    return schema


def _is_an_object(schema: dict[str, Json] | None) -> bool:
    return schema is not None and schema.get("type") == "object"


def _under(key: str, schema: dict[str, Json], *, required: bool) -> dict[str, Json]:
    """Wrap a schema in an object with one property, since MCP requires object schemas."""
    properties = {key: _moved(schema, f"#/properties/{key}")}
    return {"type": "object", "properties": properties, "required": [key] * required, "additionalProperties": False}


def _moved(value: Json, root: str) -> Json:
    """Rewrite a schema's local `$ref`s for its new place at `root`."""
    if isinstance(value, list):
        return [_moved(item, root) for item in value]
    if not isinstance(value, dict):
        return value
    moved = {key: _moved(item, root) for key, item in value.items()}
    if isinstance(reference := value.get("$ref"), str) and reference.partition("/")[0] == "#":
        moved["$ref"] = root + reference[1:]
    return moved
