"""Rewrites the charts of Word and PowerPoint files as column charts, the one kind whose data anydoc reads correctly.

anydoc closes the gaps in a series, so that values move to other categories, and it skips scatter charts.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal

from lxml import etree

Element = etree._Element

_LITERAL = re.compile(r'"[^"]*"|\[[^]]*\]|[\\_*].')
"""The parts of a number format that are shown literally."""


def as_columns(part: Element) -> bytes:
    """Rewrite a chart as a column chart, in which every series has a point for each category."""
    day_zero = datetime.fromisoformat("1904-01-01" if _is_on(part.find("{*}date1904")) else "1899-12-30")
    columns = [column for series in part.iter("{*}ser") for column in _columns(series, day_zero)]
    categories = list(dict.fromkeys(category for _, values in columns for category in values))
    if (area := part.find("{*}chart/{*}plotArea")) is not None:
        area[:] = [each for each in area if each.find("{*}ser") is None]
        area.insert(0, bars := _child(area, "barChart"))
        for name, values in columns:
            series = _child(bars, "ser")
            _write(series, "tx", "str", [name])
            _write(series, "cat", "str", [label for label, _ in categories])
            _write(series, "val", "num", [values.get(category, "") for category in categories])
    return etree.tostring(part, encoding="utf-8")


def _columns(series: Element, day_zero: datetime) -> Iterator[tuple[str, dict[tuple[str, int], str]]]:
    """Yield the name of each column of a series, and its values by category and by that category's occurrence."""
    name = " ".join(each.text or "" for each in series.iterfind("{*}tx//{*}v"))
    axis = next(series.iterchildren("{*}cat", "{*}xVal"), None)
    levels = [] if axis is None else [_points(each, day_zero) for each in list(axis.iter("{*}lvl")) or [axis]]
    for data in series.iterchildren("{*}val", "{*}yVal", "{*}bubbleSize"):
        points, values, seen = _points(data, day_zero), {}, Counter[str]()
        groups = [""] * len(levels[1:])
        for at in sorted({*points}.union(*levels)):
            groups = [level.get(at, group) for level, group in zip(levels[1:], groups, strict=True)]
            label = " ".join([*reversed(groups), levels[0].get(at, "")]).strip() if levels else str(at + 1)
            seen[label] += 1
            values[label, seen[label]] = points.get(at, "")
        yield f"{name} size" if etree.QName(data).localname == "bubbleSize" else name, values


def _points(data: Element, day_zero: datetime) -> dict[int, str]:
    form = data.findtext(".//{*}formatCode") or ""
    return {
        int(point.get("idx", "0")): _shown(point.findtext("{*}v") or "", point.get("formatCode", form), day_zero)
        for point in data.iter("{*}pt")
    }


def _shown(value: str, form: str, day_zero: datetime) -> str:
    """Format dates and percentages as a sheet does. Any other number keeps its digits."""
    form = _LITERAL.sub("", form).lower()
    with suppress(ValueError, ArithmeticError):
        if "%" in form:
            return f"{(Decimal(f'{float(value):.15g}') * 100).normalize():f}%"
        if re.search("[ymdh]", form) and "standard" not in form:
            moment = day_zero + timedelta(seconds=round(float(value) * 86400))
            return str(moment.time()) if float(value) < 1 else str(moment).removesuffix(" 00:00:00")
    return value


def _is_on(setting: Element | None) -> bool:
    return setting is not None and setting.get("val", "1") in ("1", "true")


def _write(series: Element, name: str, kind: str, texts: list[str]) -> None:
    cache = _child(_child(_child(series, name), f"{kind}Ref"), f"{kind}Cache")
    for at, text in enumerate(texts):
        _child(_child(cache, "pt", idx=str(at)), "v").text = text


def _child(parent: Element, name: str, **attributes: str) -> Element:
    return etree.SubElement(parent, etree.QName(parent, name), attributes)
