"""Every kind of event. Importing this package is what fills `PAYLOADS`."""

from roundel_contracts.events import outside, plans, run, schedules, triggers, workspace
from roundel_contracts.events.payload import PAYLOADS, Event, Payload, UnknownEvent, decode, upcast

__all__ = [
    "PAYLOADS",
    "Event",
    "Payload",
    "UnknownEvent",
    "decode",
    "outside",
    "plans",
    "run",
    "schedules",
    "triggers",
    "upcast",
    "workspace",
]
