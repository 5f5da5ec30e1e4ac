"""The reference of the SDK, from the signatures and docstrings of all that `roundel` exports."""

import ast
import inspect
import subprocess
import sys
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Unpack, get_args, get_origin

import roundel
from roundel.tools import Tool
from scripts.reference.source import docstring_in, fields_of, syntax_of, table

INTRODUCTION = """\
# Python SDK

Import these from `roundel`. [Command line and SDK](../clients.md) shows the client at work,
[Projects](../projects.md#tools) the tools, and [Python workflows](../workflows.md) the workflows.

`AsyncClient` and `AsyncRun` have the same methods as `Client` and `Run`, with `await` and `async for`.
"""
FIRST = ("Client", "Run", "tool", "ToolContext", "workflow", "WorkflowContext", "Agent", "Team")
"""The other names follow in the order of the alphabet."""
PLUMBING = ("@my_tool.outran", "WorkflowError.of")
"""Methods that only Roundel's own code calls."""


def page() -> str:
    others = sorted({name for name in roundel.__all__ if not name.startswith("Async")} - {*FIRST}, key=str.lower)
    text = "\n\n".join(part for name in (*FIRST, *others) for part in _export(name) if part)
    ruff = [sys.executable, "-m", "ruff", "format", "--stdin-filename", "sdk.md"]
    return subprocess.check_output(ruff, input=f"{INTRODUCTION}\n{text}\n", encoding="utf-8")


def _export(name: str) -> Iterator[str]:
    thing = getattr(roundel, name)
    if inspect.isfunction(thing):
        yield from _function(f"## `@{name}`", thing)
    elif inspect.isclass(thing):
        yield from _class(name, thing)
    else:
        yield from (f"## `{name}`", _docstring_of_constant(name, thing))
    if thing is roundel.tool:
        yield from _methods("@my_tool", Tool)
    if thing is roundel.Client:
        with roundel.Client("http://roundel.invalid", "key") as client:
            parts = {key: type(part) for key, part in vars(client).items() if key != "url" and key[0] != "_"}
        for key, part in parts.items():
            yield f"## `client.{key}`"
            yield from _methods(f"client.{key}", part)


def _class(name: str, cls: Any) -> Iterator[str]:
    yield from (f"## `{name}`", inspect.getdoc(cls) or "")
    if issubclass(cls, Exception):
        yield f"A subclass of `{cls.__base__.__name__}`."
    elif cls in (roundel.Client, roundel.Agent, roundel.Team, roundel.File):
        yield from _function("", cls.__init__)
    if cls not in (roundel.Client, roundel.Agent, roundel.Team) and (fields := fields_of(cls)):
        rows: list[tuple[str, ...]] = [
            (f"`{each.name}`", f"`{each.annotation.replace(' | ', '` or `')}`", each.docstring) for each in fields
        ]
        yield table(("Field", "Type", "Notes"), rows)
    yield from _methods("ctx" if name.endswith("Context") else name.lower(), cls)


def _methods(owner: str, cls: type) -> Iterator[str]:
    for name, member in vars(cls).copy().items():
        label = f"{cls.__name__ if isinstance(member, classmethod) else owner}.{name}"
        function = getattr(member, "__func__", member)
        if inspect.isfunction(function) and not name.startswith(("_", "model_")) and label not in PLUMBING:
            yield from _function(f"### `{label}`", inspect.unwrap(function))


def _function(heading: str, function: Any) -> Iterator[str]:
    node = syntax_of(function)
    for arguments in (node.args.posonlyargs, node.args.args):
        arguments[:] = [each for each in arguments if each.arg not in ("self", "cls")]
    node.returns = ast.Name(ast.unparse(node.returns).strip("'"))
    node.body, node.decorator_list = [ast.Expr(ast.Constant(...))], []
    yield from (heading, f"```python\n{ast.unparse(node)}\n```", inspect.cleandoc(function.__doc__ or ""))
    for name, annotation in function.__annotations__.items():
        if get_origin(annotation) is Unpack:
            yield f"`**{name}` takes {', '.join(f'`{key}`' for key in get_args(annotation)[0].__annotations__)}."


def _docstring_of_constant(name: str, constant: object) -> str:
    body = ast.parse(inspect.getsource(sys.modules[constant.__module__])).body
    return next(docstring_in(after) for node, after in pairwise(body) if ast.unparse(node).startswith(f"{name} = "))
