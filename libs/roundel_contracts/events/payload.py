"""The base of all events: a type name, a version, and the upcasting of old versions."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, ClassVar

from roundel_contracts.base import Contract, Instant, Json
from roundel_values import digits

PAYLOADS: dict[str, type["Payload"]] = {}


class UnknownEvent(Exception):
    """A later version of Roundel wrote this event."""


class Payload(Contract):
    """The `data` of an event. Declare one as `class RunStarted(Payload, type="run.started")`."""

    TYPE: ClassVar[str]
    VERSION: ClassVar[int]

    def __init_subclass__(cls, type: str | None = None, version: int = 1, **options: Any) -> None:
        super().__init_subclass__(**options)
        if type is not None:
            cls.TYPE, cls.VERSION = type, version
            PAYLOADS[type] = cls

    @classmethod
    def upcast(cls, version: int, data: Json) -> Json:
        """Turn the data of `version` into that of the next. A payload past version 1 overrides this."""
        raise UnknownEvent(f"{cls.TYPE} has no version {version}")


@dataclass(slots=True)
class Event:
    """An event as the core sees it. `seq` and `time` are set when it is added to its stream."""

    data: Payload
    step: str = ""
    actor: str = ""
    seq: int = 0
    time: Instant = datetime.fromtimestamp(0, UTC)  # noqa: RUF009 - immutable


def decode(type: str, version: int, payload: bytes) -> Payload:
    if (model := PAYLOADS.get(type)) and version == model.VERSION:
        return model.from_bytes(payload)
    return revive(type, version, digits.decode(payload))


def revive(type: str, version: int, data: Json) -> Payload:
    return _model(type, version).model_validate(upcast(type, version, data))


def upcast(type: str, version: int, data: Json) -> Json:
    """An event's data, converted to the current version of its type."""
    model = _model(type, version)
    for old in range(version, model.VERSION):
        data = model.upcast(old, data)
    return data


def _model(name: str, version: int) -> type[Payload]:
    model = PAYLOADS.get(name)
    if model is None or version > model.VERSION:
        raise UnknownEvent(f"This Roundel cannot read version {version} of {name}. Upgrade it.")
    return model
