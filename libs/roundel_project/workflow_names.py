"""Finds the tools and definitions that a Python workflow names in its source, without running it."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from roundel_project.findings import UnreadableSource
from roundel_project.sources import read_text

_NAME = re.compile(r"[\w.*-]{1,130}", re.ASCII)
"""The name of a definition, a tool or a plugin's action, or a glob of tools."""
_Assignment = ast.Assign | ast.AnnAssign


def names_in_code(file: Path, line: int) -> list[str]:
    """The names that the function at `line` passes to `ctx.call` and `ctx.run`, also via helpers and constants."""
    try:
        body = ast.parse(read_text(file)).body
    except (UnreadableSource, SyntaxError, ValueError, RecursionError):
        return []
    top = {name: node for node in body for name in _bound_by(node)}
    code = list(_reached([node for node in body if (node.end_lineno or 0) >= line][:1], top))
    contexts = {node.args.args[0].arg for node in code if isinstance(node, ast.AsyncFunctionDef) and node.args.args}
    steps = {f"{context}.{verb}" for context in {"ctx", *contexts} for verb in ("call", "run")}
    targets = [it.args[0] for it in code if isinstance(it, ast.Call) and it.args and ast.unparse(it.func) in steps]
    values = {name: node.value for node in (*body, *code) if isinstance(node, _Assignment) for name in _bound_by(node)}
    texts = (node.value for node in _reached(targets, values) if isinstance(node, ast.Constant))
    return sorted({text for text in texts if isinstance(text, str) and _NAME.fullmatch(text)})


def _bound_by(node: ast.AST) -> list[str]:
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case ast.Assign(targets=targets):
            return [each.id for each in targets if isinstance(each, ast.Name)]
    return []


def _reached(starts: Iterable[ast.AST], bound: Mapping[str, ast.AST | None]) -> Iterator[ast.AST]:
    """All the nodes of `starts`, and of whatever the names among them are `bound` to."""
    unvisited, unused = list(starts), dict(bound)
    while unvisited:
        for node in ast.walk(unvisited.pop()):
            yield node
            if isinstance(node, ast.Name) and (meant := unused.pop(node.id, None)):
                unvisited.append(meant)
