"""Reads from a class's source what Python does not keep at run time."""

import ast
import inspect
from itertools import pairwise
from textwrap import dedent
from typing import Any, NamedTuple


class Field(NamedTuple):
    name: str
    annotation: str
    docstring: str


def syntax_of(thing: Any) -> Any:
    """The syntax tree of a class or a function."""
    return ast.parse(dedent(inspect.getsource(thing))).body[0]


def fields_of(cls: type) -> list[Field]:
    """The public fields that a class annotates, or its `__init__` does, and those of its bases in Roundel."""
    bodies = [syntax_of(each).body for each in reversed(cls.__mro__) if each.__module__.startswith("roundel")]
    bodies += [node.body for body in bodies for node in body if getattr(node, "name", "") == "__init__"]
    fields = [
        Field(ast.unparse(node.target).removeprefix("self."), ast.unparse(node.annotation), docstring_in(following))
        for body in bodies
        for node, following in pairwise([*body, None])
        if isinstance(node, ast.AnnAssign)
    ]
    return [field for field in fields if not (field.name.startswith("_") or field.annotation.startswith("ClassVar"))]


def docstring_in(statement: ast.stmt | None) -> str:
    match statement:
        case ast.Expr(ast.Constant(str(text))):
            return inspect.cleandoc(text)
    return ""


def table(headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *cells])
