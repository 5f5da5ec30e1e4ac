"""Signals: messages from outside, which a run's `wait:` member takes."""

from typing import Annotated

from pydantic import BeforeValidator, Field, model_validator

from roundel_contracts.base import Contract, Instant, Json, StrictContract, one_line, with_hint
from roundel_contracts.ids import RUN_ID, SHORT_RUN_ID

_RUN = with_hint(f"^({RUN_ID.pattern}|{SHORT_RUN_ID.pattern})$", "Give a run's id, or its last eight digits.")

MAX_SIGNAL_BYTES = 1024 * 1024

SIGNAL_PATTERN = with_hint(
    r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,199}$", "Use 1 to 200 letters, digits, '_', '.', ':' and '-', such as psp.settled."
)
SignalName = Annotated[str, Field(pattern=SIGNAL_PATTERN)]


def _number_as_text(key: Json) -> Json:
    return str(key) if type(key) is int else key


SignalKey = Annotated[
    str, Field(pattern=one_line(500)), BeforeValidator(_number_as_text, json_schema_input_type=str | int)
]
"""The key that matches a signal to a wait, such as an order's number. 7 and "7" are the same key."""


class NewSignal(StrictContract):
    name: SignalName
    data: Json = None
    """The data that becomes the output of the step that receives the signal."""
    key: SignalKey | None = None
    run: Annotated[str, Field(pattern=_RUN)] | None = None
    """The only run that may take the signal."""

    @model_validator(mode="after")
    def _has_a_recipient(self) -> "NewSignal":
        if self.key is None and self.run is None:
            raise ValueError("Say whom the signal is for: give `key`, `run` or both.")
        return self


class Signal(Contract):
    """A signal that was sent."""

    id: str
    name: str
    key: str | None
    run: str | None
    sent_by: str
    sent_at: Instant
    taken_by: str | None = None
    """The run that received the signal. The signal is kept until one does."""
