"""Records a tool's changes to its agent's `deps` or context. It works on a copy, and its result holds them.

Only plain data is copied: lists, sets, dicts, and the user's own dataclasses and models. Clients are shared.
"""

import inspect
from collections.abc import Iterator
from copy import copy
from dataclasses import fields, is_dataclass
from functools import lru_cache, reduce
from typing import Any

from pydantic import BaseModel

from roundel.integrations.sub_agents import INSTALLED
from roundel.integrations.values import Codec, Unrecordable
from roundel_contracts.base import Json
from roundel_values.json_values import digest

_DEPTH = 8
_ABSENT = "$absent"


class DepsConflict(ValueError):
    """Another call has changed the same value meanwhile. The message is its path."""


class _Outline(Codec):
    def other(self, value: Any) -> Json:
        return type(value).__qualname__


def copy_of(value: Any, depth: int = _DEPTH, also: tuple[type, ...] = ()) -> Any:
    if isinstance(value, set):
        return copy(value)
    if not depth or (parts := _parts_of(value, also)) is None:
        return value
    copied = copy(value)
    for key, each in parts.items():
        _put(copied, key, copy_of(each, depth - 1, also))
    return copied


def changes(before: Any, after: Any, path: tuple[Any, ...] = ()) -> Iterator[dict[str, Json]]:
    """The differences between two copies of `deps`. Raises `Unrecordable`."""
    if before is after:
        return
    old, new = _parts_of(before), _parts_of(after)
    if old is None or new is None or type(before) is not type(after):
        if _Outline().dump(before) != _Outline().dump(after) or type(before) is not type(after):
            yield _change(path, before, after)
    elif isinstance(after, list) and len(before) != len(after):
        if _Outline().dump(before) == _Outline().dump(after[: len(before)]):
            yield {"path": Codec().dump(list(path)), "append": Codec().dump(after[len(before) :])}
        else:
            yield _change(path, before, after)
    else:
        for key in old | new:
            try:
                yield from changes(old.get(key, _ABSENT), new.get(key, _ABSENT), (*path, key))
            except Unrecordable:  # A private attribute may hold a connection, which the next call makes again.
                if not str(key).startswith("_"):
                    raise


def apply(deps: Any, change: dict[str, Json]) -> None:
    """Apply one recorded change to `deps`. Raises `DepsConflict`."""
    path = Codec().load(change["path"])
    holder, now = (
        reduce(lambda it, key: (_parts_of(it) or {}).get(key, _ABSENT), to, deps) for to in (path[:-1], path)
    )
    new = Codec().load(change.get("new"))
    if "append" in change and isinstance(now, list):
        now.extend(Codec().load(change["append"]))
    elif holder is _ABSENT or change.get("old") != _digest(now):
        raise DepsConflict(".".join(map(str, path)))
    elif new == _ABSENT:
        holder.pop(path[-1]) if isinstance(holder, dict) else delattr(holder, path[-1])
    elif path:
        _put(holder, path[-1], new)
    else:
        now.clear()
        now.extend(new) if isinstance(now, list) else now.update(new)


def _change(path: tuple[Any, ...], before: Any, after: Any) -> dict[str, Json]:
    return {"path": Codec().dump(list(path)), "old": _digest(before), "new": Codec().dump(after)}


def _digest(value: Any) -> str:
    return digest(_Outline().dump(value))[:16]


def _parts_of(value: Any, also: tuple[type, ...] = ()) -> dict[Any, Any] | None:
    if isinstance(value, list | dict):
        return dict(enumerate(value) if isinstance(value, list) else value)
    kind: type = type(value)
    if not (isinstance(value, also) or _is_user_data(kind)):
        return None
    return (
        dict(vars(value)) if hasattr(value, "__dict__") else {it.name: getattr(value, it.name) for it in fields(value)}
    )


@lru_cache(1024)
def _is_user_data(kind: type) -> bool:
    holds_data = is_dataclass(kind) or issubclass(kind, BaseModel)
    return holds_data and not (getattr(inspect.getmodule(kind), "__file__", None) or "").startswith(INSTALLED)


def _put(holder: Any, key: Any, value: Any) -> None:
    if isinstance(holder, list | dict):
        holder[key] = value
    else:
        object.__setattr__(holder, key, value)
