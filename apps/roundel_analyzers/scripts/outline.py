"""Prints an outline of each given file's syntax tree. Parsing holds the GIL, so it is done outside the worker."""

import ast
import json
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_KINDS = {ast.FunctionDef: "function", ast.AsyncFunctionDef: "async function", ast.ClassDef: "class"}
_DOCUMENTED_ELSEWHERE = ("overload", "override", "setter", "deleter")


def outline(file: str) -> dict[str, Any]:
    try:
        tree = ast.parse(Path(file).read_bytes())
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return {"error": (getattr(error, "lineno", None) or 1, getattr(error, "msg", None) or str(error))}
    nodes = list(ast.walk(tree))
    module = Path(file).parent.name if Path(file).stem == "__init__" else Path(file).stem
    itself = [(1, "module", module, bool(ast.get_docstring(tree)))] if tree.body and module[:1] != "_" else []
    return {
        "statements": sum(isinstance(node, ast.stmt) for node in nodes),
        "functions": [
            (n.lineno, n.name, (n.end_lineno or 0) - n.lineno + 1) for n in nodes if isinstance(n, _FUNCTIONS)
        ],
        "public": [*itself, *_public(tree, "")],
        "imports": list(_imports(tree)),
    }


def _public(scope: ast.AST, prefix: str) -> Iterator[tuple[int, str, str, bool]]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            if node.name[0] != "_" and not any(_last_name(it) in _DOCUMENTED_ELSEWHERE for it in node.decorator_list):
                yield node.lineno, _KINDS[type(node)], prefix + node.name, bool(ast.get_docstring(node))
                if isinstance(node, ast.ClassDef):
                    yield from _public(node, f"{prefix}{node.name}.")
        elif not isinstance(node, ast.expr):
            yield from _public(node, prefix)


def _imports(node: ast.AST) -> Iterator[tuple[int, int, str, str]]:
    """Yield the line, dots, module and name of each import that runs when the file is imported."""
    if isinstance(node, ast.Import):
        yield from ((node.lineno, 0, each.name, "") for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from ((node.lineno, node.level, node.module or "", each.name) for each in node.names)
    elif not isinstance(node, (*_FUNCTIONS, ast.expr)):
        for child in node.orelse if isinstance(node, ast.If) and _is_skipped(node.test) else ast.iter_child_nodes(node):
            yield from _imports(child)


def _is_skipped(test: ast.expr) -> bool:
    if isinstance(test, ast.Compare) and _last_name(test.left) == "__name__":
        return ast.unparse(test) == "__name__ == '__main__'"
    return _last_name(test) == "TYPE_CHECKING"


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    json.dump({file: outline(file) for file in sys.argv[1:]}, sys.stdout)
