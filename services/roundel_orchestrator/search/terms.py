"""Turns a run's words and metadata, and a query, into terms: numbers that match if, and only if, their texts do.

Text never reaches SQL, so no character of it has a meaning there.
"""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import islice, pairwise
from unicodedata import normalize

import regex

from roundel_contracts.base import Json
from roundel_store.encryption import hash_key
from roundel_values.json_values import as_text
from roundel_values.masking import mask, names_a_secret

MAX_CHARACTERS = 50_000
"""Of an input, of an output and of an error."""
MAX_VALUES = 10_000
"""Of those, and of the metadata."""

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNIT = regex.compile(rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+|.", regex.V1 | regex.DOTALL)
"""A word; or else one character, of punctuation or of a script that puts no spaces around its words."""


def terms(workspace: str, kind: str, texts: Iterable[str]) -> list[int]:
    """64 bits each, which makes a false match less likely than a fault of the machine."""
    digests = (
        blake2b(f"{workspace} {kind} {it}".encode(errors="replace"), digest_size=8, key=hash_key()).digest()
        for it in texts
    )
    return [int.from_bytes(digest, signed=True) for digest in digests]


def words_in(value: Json) -> set[str]:
    """Each word, and each pair that is written with no space between. So `a-7` is found in `a-7`, and not in `a 7`."""
    text, words = "", set[str]()
    for _, leaf in islice(_leaves("", value), MAX_VALUES):
        if leaf is not None and len(text) < MAX_CHARACTERS:
            text += f"{mask(as_text(leaf)[: MAX_CHARACTERS - len(text)])} "
    for chunk in set(normalize("NFKC", text).casefold().split()):
        units = [chunk] if chunk.isascii() and chunk.isalnum() else _UNIT.findall(chunk)
        words.update(units, map("".join, pairwise(units)))
        words.update(
            a + mark + b for a, mark, b in zip(units, units[1:], units[2:], strict=False) if not mark.isalnum()
        )
    return words


def pairs_in(metadata: dict[str, Json]) -> set[str]:
    """Each key with its value as text, so `7` is `"7"`. Each item of a list counts as a value of the list's key."""
    return {f"{len(key)} {key} {as_text(value)}" for key, value in islice(_leaves("", metadata), MAX_VALUES)}


def _leaves(key: str, value: Json) -> Iterator[tuple[str, Json]]:
    """Without those that are masked, or a viewer could try guesses at them."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from () if names_a_secret(name) else _leaves(f"{key}.{name}", inner)
    elif isinstance(value, list | tuple) and value:
        for item in value:
            yield from _leaves(key, item)
    else:
        yield key, None if value == [] else value
