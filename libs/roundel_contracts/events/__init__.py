"""Every kind of event. Importing this package imports each of its modules, which is what fills `PAYLOADS`."""

from importlib import import_module
from pkgutil import iter_modules

from roundel_contracts.events.payload import PAYLOADS, Event, Payload, UnknownEvent, decode, upcast

__all__ = ["PAYLOADS", "Event", "Payload", "UnknownEvent", "decode", "upcast"]

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
