"""A timeline's frames as lines."""

from pydantic_core import to_json
from rich.text import Text

from roundel_cli.terminal.output import safe
from roundel_contracts.base import Instant
from roundel_contracts.records import CloudEvent
from roundel_contracts.views import Frame
from roundel_core.timeline.frames import ERASED, frame
from roundel_values.json_values import as_text, shorten

_DETAIL_CHARS = 90
_COLOURS = {"failed": "red", "cancelled": "red", "succeeded": "green", "review": "yellow", "retry": "yellow"}
_WITH_INPUT = ("run.started", "tool.requested", "plugin.requested")


NO_TIME = " " * 15


def of(event: CloudEvent) -> Frame:
    payload = None if event.erased else to_json(event.data)
    return Frame(**frame(event.seq, event.time, event.type, event.dataversion, event.step, event.actor, payload))


def line(frame: Frame, began: Instant) -> Text:
    return Text.assemble(when(frame, began), (f"{frame.step}  " if frame.step else "", "cyan"), what(frame))


def when(frame: Frame, began: Instant) -> tuple[str, str]:
    return f"{frame.seq:>4} {(frame.at - began).total_seconds():7.2f}s  ", "dim"


def what(frame: Frame) -> Text:
    family, _, verb = frame.type.partition(".")
    style = _COLOURS.get(verb) or _COLOURS.get(family) or ("dim" if family == "handoff" else "")
    detail = frame.why or (frame.input if frame.type in _WITH_INPUT else None)
    if frame.type in ("tool.completed", "plugin.completed"):
        detail = f"{frame.why} {as_text(frame.output)}" if frame.why else frame.output
    room = _DETAIL_CHARS if verb not in ("failed", "paused") else 1000
    return Text.assemble(
        (safe(frame.type if frame.summary == ERASED else frame.summary), style),
        (f"  {safe(shorten(as_text(detail), room))}" if detail not in (None, "", {}) else "", "dim"),
    )
