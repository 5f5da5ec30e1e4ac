"""Hides the values of fields that are named like secrets, in what people read."""

import re
from functools import lru_cache

from roundel_contracts.base import Json

MASK = "***"

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET = re.compile(r"\b(secrets?|token|passwords?|passwd|credentials?|api ?keys?|authorization)\b")
_FIELD = re.compile(r'("([\w -]{1,100})"\s{0,20}:\s{0,20})(?:"(?:[^"\\]|\\.)*+"|-?[0-9][0-9.]*)')


def mask(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: MASK if _names_a_secret(key[:100]) else mask(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [mask(item) for item in value]
    return _in_text(value) if isinstance(value, str) and '"' in value else value


def _in_text(text: str) -> str:
    """For JSON within text, as in an answer or a filled-in reference. Only text and numbers are hidden there."""
    return _FIELD.sub(lambda found: f'{found[1]}"{MASK}"' if _names_a_secret(found[2]) else found[0], text)


@lru_cache(maxsize=4096)
def _names_a_secret(key: str) -> bool:
    return bool(_SECRET.search(" ".join(_WORD.findall(key)).lower()))
