"""The objects that a tool may return beside JSON's own: each as the dictionary, list or scalar that holds its data.

Other libraries' types are known by what they offer, or from a module that the tool has imported already.
"""

import sys
from collections import UserString
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from dataclasses import fields, is_dataclass
from datetime import timedelta
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from roundel_values.digits import number
from roundel_values.json_values import BadValue

_CONVERTERS = ("to_dicts", "to_pylist", "as_py", "to_list", "tolist")
"""The methods that give the data of Polars' and Arrow's objects, pandas' indexes and arrays, and tensors."""


class UnknownType(BadValue):
    def __init__(self, item: object) -> None:
        what = f"it holds an object of the type {type(item).__qualname__}, which has no JSON form"
        super().__init__(f"{what}. Have the tool return its data as a dict, a list or text")


def simplified(item: Any, most: int) -> object:
    """Convert an object one step towards JSON. Raises `BadValue`, also for over `most` items, before making them."""
    if isinstance(item, Enum):
        return item.value
    if isinstance(item, str):
        return str.__str__(item)
    if isinstance(item, UserString):
        return item.data
    if isinstance(item, int | float):
        return int(item) if isinstance(item, int) else float(item)
    if isinstance(item, Iterator):
        raise BadValue(f"it holds an iterator ({type(item).__name__}), which may never end. Return a list")
    if (numpy := sys.modules.get("numpy")) and isinstance(item, numpy.ndarray | numpy.generic):
        return _from_numpy(_bounded(item, item.size, most), numpy)
    if numpy and isinstance(item, numpy.dtype):
        return item.name
    if (pandas := sys.modules.get("pandas")) and type(item).__module__ != "builtins":
        if isinstance(item, pandas.DataFrame | pandas.Series):
            return _from_pandas(_bounded(item, item.size, most), pandas)
        if isinstance(item, pandas.api.extensions.ExtensionArray):
            return pandas.Series(item)
        if item is pandas.NA or item is pandas.NaT:
            return None
        if isinstance(item, pandas.Timestamp | pandas.Timedelta) and item.as_unit("us") != item:
            return item.isoformat()
        if isinstance(item, pandas.Period | pandas.Interval | pandas.api.extensions.ExtensionDtype):
            return str(item)  # As 2030-01, (0, 10] and Int64 are written.
    if isinstance(item, Mapping):
        return dict(item)
    if (names := _field_names(item)) is not None:
        return {name: getattr(item, name) for name in names}
    if (columns := _column_names(item)) is not None:
        return _row(columns, [item[nth] for nth in range(len(columns))])
    if isinstance(item, Sequence | Set | ValuesView):
        return list(_bounded(item, len(item), most))
    if converter := next((name for name in _CONVERTERS if hasattr(type(item), name)), None):
        return getattr(item, converter)()
    return _scalar(item)


def _row(columns: Iterable[object], values: Iterable[object]) -> dict[object, object]:
    """Make a row's dictionary. If a join gave two columns one name, the second is called `name_2`."""
    row: dict[object, object] = {}
    for column, value in zip(columns, values, strict=True):
        name, count = column, 1
        while name in row:
            name = f"{column}_{(count := count + 1)}"
        row[name] = value
    return row


def too_large(limit: int) -> BadValue:
    return BadValue(f"it has more than the limit of {limit} bytes (ROUNDEL_MAX_RESULT_BYTES)")


def _bounded(item: Any, size: int, most: int) -> Any:
    if size > most:
        raise too_large(most)
    return item


def _field_names(item: Any) -> Collection[str] | None:
    """Return the field names of a dataclass, an attrs class, a msgspec struct or a namespace."""
    kind = type(item)
    if is_dataclass(kind):
        return [field.name for field in fields(kind)]
    if hasattr(kind, "__attrs_attrs__"):
        return [field.name for field in kind.__attrs_attrs__]
    return vars(item) if isinstance(item, SimpleNamespace) else getattr(kind, "__struct_fields__", None)


def _column_names(item: Any) -> list[str] | None:
    """Return the column names of a named tuple, or of a row of SQLAlchemy, pyodbc, sqlite3, asyncpg or psycopg2."""
    kind = type(item)
    if not (hasattr(kind, "__len__") and hasattr(kind, "__getitem__")):
        return None
    if hasattr(kind, "_fields"):
        return list(item._fields)
    if hasattr(kind, "cursor_description"):
        return [column[0] for column in item.cursor_description]
    return list(item.keys()) if hasattr(kind, "keys") and kind.__name__.endswith(("Row", "Record")) else None


def _from_numpy(item: Any, numpy: Any) -> object:
    """Convert a NumPy value. `tolist` would give times as counts of nanoseconds, and records without their names."""
    if item is numpy.ma.masked:
        return None
    if item.dtype.char == "g":  # A long double, which a float may round.
        return list(item) if item.shape else number(str(item[()])) if numpy.isfinite(item) else float(item)
    if item.dtype.kind not in "mMV":
        return float(item) if isinstance(item, numpy.floating) else item.tolist()
    if item.shape:
        return list(item)
    if item.dtype.names:
        return {name: item[name] for name in item.dtype.names}
    if item.dtype.kind == "V":
        return item.tobytes()
    if numpy.isnat(item):
        return None
    if item.dtype.kind == "M":
        return str(numpy.datetime_as_string(item))
    coarse = item.astype("timedelta64[us]") if numpy.datetime_data(item.dtype)[0] == "ns" else item
    return coarse.item() if coarse == item and isinstance(coarse.item(), timedelta) else str(item)


def _from_pandas(item: Any, pandas: Any) -> object:
    """Convert a series, or a frame to a list of rows, with the index unless that only counts.

    Missing values are null.
    """
    counts = item.index.names == [None] and item.index.equals(pandas.RangeIndex(len(item)))

    def cells(values: Iterable[object]) -> list[object]:
        return [None if isinstance(value, float) and value != value else value for value in values]

    if isinstance(item, pandas.Series):
        if counts:
            return cells(item)
        if item.index.is_unique and item.index.nlevels == 1:
            return dict(zip(item.index, cells(item), strict=True))
        item = item.to_frame("value" if item.name is None else item.name)
    frame = item if counts else item.reset_index(allow_duplicates=True)
    names = [tuple(part for part in name if part != "") if isinstance(name, tuple) else name for name in frame.columns]
    return [_row(names, cells(row)) for row in frame.itertuples(index=False, name=None)]


def _scalar(item: object) -> object:
    """Decimals, times, UUIDs, URLs, addresses and the like, as Pydantic writes them."""
    if isinstance(item, PurePath | Fraction):
        return str(item)
    try:
        if not isinstance(item, type):
            return to_jsonable_python(item)
    except PydanticSerializationError:
        pass
    raise UnknownType(item)
