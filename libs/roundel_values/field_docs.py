"""Uses the docstring under a field as its description in a JSON Schema.

Pydantic can do that too, but reads the source as each class is made, which adds a third of a second to every command.
"""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaValue


def describe(model: type[BaseModel], schema: JsonSchemaValue) -> None:
    for name, field in model.model_fields.items():
        owner = next((it for it in model.__mro__ if name in vars(it).get("__annotations__", ())), None)
        text = _docstrings(owner.__module__).get((owner.__name__, name)) if owner else None
        if text and (described := schema.get("properties", {}).get(field.alias or name)) is not None:
            described.setdefault("description", text)


@cache
def _docstrings(module: str) -> dict[tuple[str, str], str]:
    try:
        tree = ast.parse(inspect.getsource(sys.modules[module]))
    except (OSError, TypeError, KeyError):  # The module has no source.
        return {}
    found = {}
    for model in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        for pair in pairwise(model.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[model.name, name] = inspect.cleandoc(text)
    return found
