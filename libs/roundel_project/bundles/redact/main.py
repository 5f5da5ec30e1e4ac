"""Masks what has a shape and, for numbers, a checksum. It knows nothing of names or street addresses."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial


def _is_a_card(digits: str) -> bool:
    return sum(sum(divmod(int(digit) * (1 + nth % 2), 10)) for nth, digit in enumerate(reversed(digits))) % 10 == 0


def _is_an_iban(letters: str) -> bool:
    return int("".join(str(int(each, 36)) for each in letters[4:] + letters[:4])) % 97 == 1


_KINDS: dict[str, tuple[str, Callable[[str], bool]]] = {
    "email": (r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+", bool),
    "iban": (r"\b[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b", _is_an_iban),
    "card": (r"\b(?:[0-9]{13,19}|[0-9]{4}(?:[ -][0-9]{4}){3}|[0-9]{4}[ -][0-9]{6}[ -][0-9]{4,5})\b", _is_a_card),
}


def text(text: str) -> dict[str, object]:
    found = Counter[str]()

    def mask(kind: str, match: re.Match[str]) -> str:
        kept = match[0]
        while kept and not _KINDS[kind][1](re.sub("[ -]", "", kept)):  # An IBAN's pattern may take in the next word.
            kept = kept.rpartition(" ")[0] if kind == "iban" and len(kept) > 18 else ""
        found[kind] += bool(kept)
        return f"[{kind}]{match[0][len(kept) :]}" if kept else match[0]

    for kind, (pattern, _) in _KINDS.items():
        text = re.sub(pattern, partial(mask, kind), text)
    return {"text": text, "found": +found}
