"""Tokenizes text into the terms of keyword search. A query is tokenized the same way, so it has no syntax."""

import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from threading import Lock

import regex
import Stemmer

NO_TERMS = "The query has only very common words or signs, which keyword search passes over."

_LONGEST = 64
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_PART = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]++"
_SIGNS = r"(?:(?<=(?<![A-Za-z0-9])[A-Za-z])(?:\+\+|#(?![A-Za-z0-9])))"
"""The endings of `C++` and `F#`."""
_WORD = regex.compile(rf"([{_UNSPACED}]++)|({_PART}(?:(?:_++|[-./:]){_PART})*+{_SIGNS}?)", regex.V1)
_JOINT = regex.compile(r"[-_./:]+")
_HUMP = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})")
_ACCENT = regex.compile(r"[\u0300-\u036f]")
_INVISIBLE = regex.compile(r"[\u00ad\u200c\u200d\u2060\ufeff]")
_STRUCK = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "\u0131": "i"})
_STEMMING = Lock()

_COMMON_IN_ENGLISH = """
    a about an and any are as at be been but by can could did do does for from had has have how i if in into is it its
    me my no not of on or our s should so such t than that the their them then there these they this those to was we
    were what when where which who why will with would you your
"""
_STOP_WORDS = frozenset(_COMMON_IN_ENGLISH.split())


def terms(text: str, language: str = "english") -> list[str]:
    """Return a text's stems, without case or accents.

    `ERR_4012` gives its parts and itself. Chinese gives its characters and their pairs.
    """
    found: list[str] = []
    for unspaced, word in _WORD.findall(_INVISIBLE.sub("", unicodedata.normalize("NFKC", text))):
        found += _characters_and_pairs(unspaced) if unspaced else _of_word(word[: _LONGEST * 4], language)
    return found


def _characters_and_pairs(run: str) -> Iterator[str]:
    yield from run
    yield from (run[start : start + 2] for start in range(len(run) - 1))


@lru_cache(maxsize=100_000)
def _of_word(word: str, language: str) -> tuple[str, ...]:
    pieces = _JOINT.split(word)
    humped = [hump for piece in pieces if len(humps := _HUMP.split(piece)) > 1 for hump in humps]
    parts = [part.casefold() for part in (*pieces, *humped) if language != "english" or not _is_common(part)]
    with _STEMMING:
        stems = _stem(parts, language)
    is_identifier = len(pieces) > 1 and not word.replace("-", "").isalpha()
    whole = ["_".join(pieces).casefold()] if is_identifier else []
    return tuple(plain for term in (*stems, *whole) if (plain := _unaccented(term)[:_LONGEST]))


def _is_common(word: str) -> bool:
    """True for a stop word, unless it is in capitals and so may be a name, as `IT` and `WHO` are."""
    return word.casefold() in _STOP_WORDS and not (len(word) > 1 and word.isupper())


def _stem(words: list[str], language: str) -> list[str]:
    """Stem words. English rules know no accents, so those are removed first. Other languages' rules need them."""
    if language == "none":
        return words
    stems: list[str] = _stemmer(language).stemWords([*map(_unaccented, words)] if language == "english" else words)
    return stems


@cache
def _stemmer(language: str) -> Stemmer.Stemmer:
    return Stemmer.Stemmer(language)


def _unaccented(word: str) -> str:
    return word if word.isascii() else _ACCENT.sub("", unicodedata.normalize("NFD", word)).translate(_STRUCK)
