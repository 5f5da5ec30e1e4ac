"""Every kind of event. Importing this package is what fills `PAYLOADS`."""

from roundel_contracts.events import installations, outside, run, schedules, triggers, workspace
from roundel_contracts.events.payload import PAYLOADS, Event, Payload, UnknownEvent, decode, upcast

__all__ = [
    "PAYLOADS",
    "Event",
    "Payload",
    "UnknownEvent",
    "decode",
    "installations",
    "outside",
    "run",
    "schedules",
    "triggers",
    "upcast",
    "workspace",
]
