"""The `redact` section of `roundel.yaml`."""

from typing import Literal

from pydantic import field_validator

from roundel_contracts.base import Json, StrictContract


class Redaction(StrictContract):
    fields: tuple[str, ...] = ()
    """Names or globs of fields whose values are redacted, at any depth. Letter case does not matter."""
    patterns: tuple[Literal["card", "iban", "email"], ...] = ()
    """The kinds of value that are redacted wherever they appear."""

    @field_validator("fields", "patterns", mode="before")
    @classmethod
    def _one_or_a_list(cls, given: Json) -> Json:
        return [given] if isinstance(given, str) else given

    def __bool__(self) -> bool:
        return bool(self.fields or self.patterns)
