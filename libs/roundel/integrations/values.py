"""Python values as JSON that gives the same values back: a graph's updates, and what a tool changes in its `deps`."""

import sys
from base64 import b64decode, b64encode
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import reduce
from math import isfinite
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from roundel.typed_values import from_json_value, to_json_value
from roundel_contracts.base import Json

TYPE = "$type"

_SCALARS = {each.__name__: each for each in (date, datetime, time, timedelta, Decimal, UUID)}
_COLLECTIONS = {each.__name__: each for each in (tuple, set, frozenset)}
_MAKERS: dict[str, Any] = _COLLECTIONS | {"dict": dict, "float": float, "bytes": b64decode}


class Unrecordable(ValueError):
    """A value has no JSON form. The message is its type's name."""


class Codec:
    """Dumps and loads typed JSON. Loading imports and runs no class's code, since a reviewer may give the JSON."""

    def dump(self, value: Any) -> Json:
        kind = type(value)
        if value is None or kind in (str, int, bool) or (kind is float and isfinite(value)):
            return value
        if isinstance(value, list):
            return [self.dump(each) for each in value]
        if isinstance(value, dict) and all(type(key) is str and not key.startswith("$") for key in value):
            return {key: self.dump(each) for key, each in value.items()}
        if isinstance(value, dict):
            return {TYPE: "dict", "value": [[self.dump(key), self.dump(each)] for key, each in value.items()]}
        if kind in _COLLECTIONS.values():
            items = [self.dump(each) for each in value]
            return {TYPE: kind.__name__, "value": items if kind is tuple else sorted(items, key=repr)}
        if kind in _SCALARS.values():
            return {TYPE: kind.__name__, "value": str(value) if kind is Decimal else to_json_value(value)}
        if kind in (float, bytes):
            return {TYPE: kind.__name__, "value": repr(value) if kind is float else b64encode(value).decode()}
        if isinstance(value, str) and not isinstance(value, Enum):
            return str(value)
        name = f"{kind.__module__}:{kind.__qualname__}"
        if (held := _fields_of(value)) is None or _class_named(name) is None:
            return self.other(value)
        return {TYPE: name, "value": self.dump(held)}

    def other(self, value: Any) -> Json:
        raise Unrecordable(type(value).__qualname__)

    def load(self, data: Json) -> Any:
        if isinstance(data, list):
            return [self.load(each) for each in data]
        if not isinstance(data, dict):
            return data
        if TYPE not in data:
            return {key: self.load(each) for key, each in data.items()}
        name, value = data[TYPE], self.load(data["value"])
        if name in _SCALARS:
            return from_json_value(_SCALARS[name], value)
        if name in _MAKERS:
            return _MAKERS[name](value)
        if (kind := _class_named(name)) is None:
            raise TypeError(f"A recorded value is a {name}, and there is no such class now.")
        if issubclass(kind, Enum):
            return kind(value["value"])
        if issubclass(kind, BaseModel):
            return kind.model_construct(**value)
        made = object.__new__(kind)
        for field, each in value.items():
            object.__setattr__(made, field, each)
        return made


def _fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of an enum, a dataclass or a model. For a model, only those that were given or have changed."""
    if isinstance(value, Enum):
        return {"value": value.value}
    if isinstance(value, BaseModel):
        return {name: each for name, each in value if name in value.model_fields_set or each not in (None, [], {})}
    return {each.name: getattr(value, each.name) for each in fields(value)} if is_dataclass(value) else None


def _class_named(name: str) -> Any:
    module, _, path = name.partition(":")
    kind: Any = reduce(lambda owner, part: getattr(owner, part, None), path.split("."), sys.modules.get(module))
    return kind if isinstance(kind, type) and (issubclass(kind, Enum | BaseModel) or is_dataclass(kind)) else None
