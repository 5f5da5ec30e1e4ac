"""A timeline's frames as lines."""

from rich.text import Text

from roundel_cli.output import safe
from roundel_contracts.base import Instant
from roundel_contracts.values import as_text, shorten
from roundel_contracts.views import Frame

_DETAIL_CHARS = 90
_COLOURS = {"failed": "red", "cancelled": "red", "succeeded": "green", "review": "yellow", "retry": "yellow"}
_WITH_INPUT = ("run.started", "tool.requested", "plugin.requested")


def line(frame: Frame, began: Instant) -> Text:
    family, _, verb = frame.type.partition(".")
    style = _COLOURS.get(verb) or _COLOURS.get(family) or ("dim" if family == "handoff" else "")
    detail = frame.why or (frame.input if frame.type in _WITH_INPUT else None)
    if frame.type in ("tool.completed", "plugin.completed"):
        detail = frame.output
    room = _DETAIL_CHARS if verb != "failed" else 1000
    return Text.assemble(
        (f"{frame.seq:>4} {(frame.at - began).total_seconds():7.2f}s  ", "dim"),
        (f"{frame.step}  " if frame.step else "", "cyan"),
        (safe(frame.summary), style),
        (f"  {safe(shorten(as_text(detail), room))}" if detail not in (None, "", {}) else "", "dim"),
    )
