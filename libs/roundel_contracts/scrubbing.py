"""Removes the values of configured secrets from what is about to be stored, sent or logged."""

import json
from collections.abc import Iterable

from roundel_contracts.base import Json
from roundel_contracts.masking import MASK

_SHORTEST = 4
"""Scrubbing anything shorter would wreck ordinary text."""


class Scrubber:
    def __init__(self, secrets: Iterable[str | None]) -> None:
        plain = {secret.strip() for secret in secrets if secret and len(secret.strip()) >= _SHORTEST}
        quoted = {form[1:-1] for secret in plain for form in (json.dumps(secret), repr(secret))}
        self._secrets = sorted(plain | quoted, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def value(self, value: Json) -> Json:
        if not self._secrets:
            return value
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
