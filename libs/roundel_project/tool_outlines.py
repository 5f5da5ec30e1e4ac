"""Reads tools' signatures from the source of a file that cannot be imported in this process."""

import ast
import re
from pathlib import Path
from typing import get_args

from roundel_contracts.base import NAME_PATTERN, Json
from roundel_contracts.conversation import Effect, ToolSpec
from roundel_project.findings import UnreadableSource
from roundel_project.sources import read_text

_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "dict": "object"}

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def outline(file: Path, pool: str) -> dict[str, ToolSpec]:
    """The specs of a file's `@tool` functions and methods. Empty if it cannot be parsed, which its importer reports."""
    try:
        specs = [
            _spec(node, options, pool)
            for top in ast.parse(read_text(file)).body
            for node in (top.body if isinstance(top, ast.ClassDef) else [top])
            if isinstance(node, _Function) and (options := _options(node)) is not None
        ]
    except (UnreadableSource, SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    return {spec.name: spec for spec in specs if re.fullmatch(NAME_PATTERN, spec.name)}


def _options(function: _Function) -> dict[str | None, object] | None:
    for mark in function.decorator_list:
        called, keywords = (mark.func, mark.keywords) if isinstance(mark, ast.Call) else (mark, [])
        if ast.unparse(called).rpartition(".")[2] == "tool":
            return {each.arg: each.value.value for each in keywords if isinstance(each.value, ast.Constant)}
    return None


def _spec(function: _Function, options: dict[str | None, object], pool: str) -> ToolSpec:
    signature = function.args
    defaults = [*[None] * (len(signature.args) - len(signature.defaults)), *signature.defaults, *signature.kw_defaults]
    properties: dict[str, Json] = {}
    required = []
    for parameter, default in zip((*signature.args, *signature.kwonlyargs), defaults, strict=False):
        hint = ast.unparse(parameter.annotation) if parameter.annotation else ""
        if "ToolContext" in hint or (parameter.arg in ("ctx", "self", "cls") and not hint):
            continue
        properties[parameter.arg] = _schema(hint)
        if default is None:
            required.append(parameter.arg)
    effect = options.get("effect")
    return ToolSpec(
        name=str(options.get("name") or function.name),
        description=ast.get_docstring(function) or "",
        parameters={"type": "object", "properties": properties, "required": required},
        effect=next((each for each in get_args(Effect) if each == effect), "write"),
        pool=pool,
        repeat_writes=options.get("repeat_writes") is True,
    )


def _schema(hint: str) -> Json:
    """The JSON Schema of a simple type hint. Any other hint accepts any value."""
    if inner := re.fullmatch(r"list(?:\[(.*)\])?", hint):
        return {"type": "array", "items": _schema(inner[1] or "")}
    return {"type": _TYPES[hint]} if hint in _TYPES else {}
