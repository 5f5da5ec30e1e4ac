"""Dotted paths into JSON values."""

import re
from collections.abc import Mapping, Sequence

from roundel_contracts.base import Json

MISSING = object()


def split(path: str) -> list[str]:
    """`a.b[0].c` and `a.b.0.c` are both a, b, 0, c."""
    return re.sub(r"\[(\d+)\]", r".\1", path).split(".")


def look_up(value: Json, parts: Sequence[str]) -> Json:
    """What is at the path, or `MISSING`."""
    for part in parts:
        if isinstance(value, Mapping) and part in value:
            value = value[part]
        elif isinstance(value, list) and re.fullmatch("[0-9]{1,9}", part) and int(part) < len(value):
            value = value[int(part)]
        else:
            return MISSING
    return value
