"""Hashes a run's words and metadata, and a query, into terms: numbers that match only if their texts do.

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
"""How much of an input, an output or an error is indexed."""
MAX_VALUES = 10_000
"""How many values of an input, an output, an error or the metadata are indexed."""

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNIT = regex.compile(rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+|.", regex.V1 | regex.DOTALL)
"""A word; or else one character, of punctuation or of a script that puts no spaces around its words."""


def terms(workspace: str, kind: str, texts: Iterable[str]) -> list[int]:
    """Hash each text to 64 bits, which makes a false match less likely than a hardware fault."""
    digests = (
        blake2b(f"{workspace} {kind} {it}".encode(errors="replace"), digest_size=8, key=hash_key()).digest()
        for it in texts
    )
    return [int.from_bytes(digest, signed=True) for digest in digests]


def words_in(value: Json) -> set[str]:
    """Return each word, and each pair with no space between. So `a-7` is found in `a-7`, and not in `a 7`."""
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
    """Return each key with its value as text, so `7` is `"7"`. Each item of a list counts as a value of its key."""
    return {f"{len(key)} {key} {as_text(value)}" for key, value in islice(_leaves("", metadata), MAX_VALUES)}


def _leaves(key: str, value: Json) -> Iterator[tuple[str, Json]]:
    """Yield each scalar with its dotted key. Secrets are skipped, or a viewer could test guesses at them."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from () if names_a_secret(name) else _leaves(f"{key}.{name}", inner)
    elif isinstance(value, list | tuple) and value:
        for item in value:
            yield from _leaves(key, item)
    else:
        yield key, None if value == [] else value
