"""The tools that a module holds: functions, the methods of its objects, and its classes' static and class methods."""

import inspect
import sys
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

from roundel.tools import Tool


def tools_in(module: ModuleType) -> list[Tool[..., Any]]:
    return [tool for tool in _marked(module) if tool.receiver is None]


def unbound_in(module: ModuleType) -> list[Tool[..., Any]]:
    """The tools that are methods of a module's classes, and so need an instance to be served."""
    return [tool for tool in _marked(module) if tool.receiver]


def code_of(tool: Tool[..., Any]) -> CodeType:
    code: CodeType = inspect.unwrap(tool.function).__code__
    return code


def is_same_tool(one: Tool[..., Any], other: Tool[..., Any]) -> bool:
    """True for a tool that one file defines and another imports, though the first file is then run twice."""
    if len({(code.co_filename, code.co_firstlineno) for code in map(code_of, (one, other))}) > 1:
        return False
    objects = [getattr(tool.function, "__self__", None) for tool in (one, other)]
    return objects[0] is objects[1] or bool(_variables_of(objects[0]) & _variables_of(objects[1]))


def _marked(module: ModuleType) -> Iterator[Tool[..., Any]]:
    for value in list(vars(module).values()):
        if isinstance(value, Tool):
            yield value
            continue
        instance, owner = (None, value) if issubclass(type(value), type) else (value, type(value))
        members = {name: member for base in reversed(owner.__mro__) for name, member in vars(base).items()}
        for member in members.values():
            if type(inner := member.__func__ if type(member) in (staticmethod, classmethod) else member) is Tool:
                yield inner.__get__(instance, owner)


def _variables_of(instance: object) -> set[tuple[str | None, str]]:
    """Each file and top-level name that holds the object, or a tool that is bound to it."""
    return {
        (vars(module).get("__file__"), name)
        for module in list(sys.modules.values())
        if isinstance(module, ModuleType)
        for name, value in list(vars(module).items())
        if value is instance or (type(value) is Tool and getattr(value.function, "__self__", None) is instance)
    }
