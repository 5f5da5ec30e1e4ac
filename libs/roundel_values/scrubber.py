"""Removes the values of configured secrets from what is about to be stored, sent or logged."""

import re
from base64 import b64encode
from collections.abc import Iterable
from functools import lru_cache
from html.entities import codepoint2name
from typing import Any

from roundel_values.masking import MASK

_SHORTEST = 4
"""The shortest secret that is scrubbed. Replacing shorter ones would ruin ordinary text."""
_SHORTEST_IN_BASE64 = 8
"""The base64 of a shorter secret could occur by chance in other data."""
_BASE64_SIGNS = {"+": r"(?:[+-]|%2[Bb]|\\++u002[Bb])", "/": r"(?:\\*+/|_|%2[Ff])"}

_PLAIN = re.compile(r"[A-Za-z0-9_.-]+")
_BACKSLASH = r"(?:\\++(?:u005[cC])?|%(?:25)*5[cC])"
_OTHER_FORMS = {
    "'": (r"'\\*+\"\\*+'\\*+\"\\*+'", r"'\\++'\\*+'", r"'\\*+'"),  # In a shell, twice, and in SQL.
    '"': (r'"\\*+"',),
    " ": (r"\+",),
    **{character: (letter,) for character, letter in zip("\n\r\t\b\f", "nrtbf", strict=True)},
}


class Scrubber:
    """Finds a secret as it is, and after any number of rounds of JSON's, Python's, a URL's or HTML's escaping.

    It also finds one inside base64, as in an echoed `Authorization: Basic` header.
    """

    def __init__(self, secrets: Iterable[str | None]) -> None:
        plain = {secret.strip() for secret in secrets if secret and len(secret.strip()) >= _SHORTEST}
        self._secrets = [(secret, _anchor(secret)) for secret in sorted(plain, key=len, reverse=True)]
        self._in_base64 = [form for secret, _ in self._secrets for form in _base64_forms(secret)]

    def text(self, text: str) -> str:
        for secret, anchor in self._secrets:
            if anchor in text:
                text = text.replace(secret, MASK)
                if anchor != secret and len(secret.lstrip("\\")) >= _SHORTEST:
                    text = _quoted(secret).sub(MASK, text)
        for form, first, last in self._in_base64 if len(text) > _SHORTEST_IN_BASE64 else ():
            if first in text or last in text:  # A line break may split one of the two.
                text = _wrapped(form).sub(MASK, text)
        return text

    def value(self, value: Any) -> Any:
        if not self._secrets:
            return value
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


@lru_cache(maxsize=1024)
def _base64_forms(secret: str) -> list[tuple[str, str, str]]:
    """The base64 digits that the secret alone decides at each of three alignments, with two parts to search for."""
    data, forms = secret.encode(errors="surrogatepass"), []
    for shift, skipped in enumerate((0, 2, 3) if len(data) >= _SHORTEST_IN_BASE64 else ()):
        form = b64encode(bytes(shift) + data).decode()[skipped : (shift + len(data)) * 4 // 3]
        form, parts = form.lstrip("+/"), re.findall("[A-Za-z0-9]{6}", form) or [""]
        forms.append((form, parts[0], parts[-1]))
    return forms


@lru_cache(maxsize=1024)
def _wrapped(form: str) -> re.Pattern[str]:
    """A pattern for base64 in either alphabet, with line breaks anywhere, and perhaps escaped for JSON or a URL."""
    return re.compile(r"(?:\r?\n|(?:\\++r)?\\++n)?".join(_BASE64_SIGNS.get(digit, digit) for digit in form))


def _anchor(secret: str) -> str:
    """The secret's longest part that no escaping changes. Text without that part cannot hold the secret."""
    return max(_PLAIN.findall(secret), key=len, default="")


@lru_cache(maxsize=1024)
def _quoted(secret: str) -> re.Pattern[str]:
    """A pattern for the secret after any escaping.

    Backslashes multiply and merge, so the secret's own count as one run with the escape that follows. A match begins at
    most once in such a run, or many backslashes would take quadratic time.

    A match begins at most once in such a run, or a flood of them would take quadratic time.
    """
    first, rest = secret.lstrip("\\")[:1], secret.lstrip("\\")[1:]
    pattern = re.escape(first) if _PLAIN.fullmatch(first) else rf"(?:(?<!\\)\\++)?{_forms(first)}"
    for backslashes, character in re.findall(r"(\\*)([^\\]|\Z)", rest):
        if character and not _PLAIN.fullmatch(character):
            pattern += f"{_BACKSLASH}*{_forms(character)}"
        else:
            pattern += (f"{_BACKSLASH}+" if backslashes else "") + re.escape(character)
    return re.compile(pattern)


def _forms(character: str) -> str:
    """A pattern for each escaped form of a character, without the backslashes before it."""
    code, data = ord(character), character.encode(errors="surrogatepass")
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    names = [f"#0*{code}", f"#x0*{code:x}", "apos" if character == "'" else codepoint2name.get(code, f"#{code}")]
    escapes = [
        f"{_BACKSLASH}+".join(f"u{unit}" for unit in units),
        f"{_BACKSLASH}+".join(f"x{byte:02x}" for byte in data),
        f"x{code:02x}",
        f"U{code:08x}",
        "".join(f"%(?:25)*{byte:02x}" for byte in data),
        f"&(?:amp;)*(?:{'|'.join(names)});",
    ]
    return f"(?:(?i:{'|'.join(escapes)})|{'|'.join([*_OTHER_FORMS.get(character, ()), re.escape(character)])})"
