"""The one handler that each type of event has. Each module that owns some state registers its own."""

from collections.abc import Callable
from typing import Any, TypeVar

from roundel_contracts.events import PAYLOADS, Event, Payload
from roundel_core.kernel.run import Run

Handler = TypeVar("Handler", bound=Callable[[Run, Event, Any], None])

HANDLERS: dict[str, Callable[[Run, Event, Any], None]] = {}


def on(*families: type[Payload]) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update({type: handler for type, model in PAYLOADS.items() if issubclass(model, families)})
        return handler

    return register
