"""Writes superscripts and subscripts so that they do not join their neighbours: `25<sup>1</sup>` is `25^1`.

A parser puts such text between the marks below, which Unicode reserves for a program's own use.
"""

import re

RAISED = "\ufdd0"
LOWERED = "\ufdd1"
END = "\ufdd2"

_MARKED = re.compile(f"([{RAISED}{LOWERED}])([^{RAISED}{LOWERED}{END}]*){END}")
_SEAM = re.compile(f"(?:([{RAISED}{LOWERED}])[^{RAISED}{LOWERED}{END}]*{END})(?:\\1[^{RAISED}{LOWERED}{END}]*{END})+")
_MARK = re.compile(f"[{RAISED}{LOWERED}{END}]")
_APART_AS_IT_IS = re.compile(r"\W*|\[.*\]")
_ORDINALS = ("st", "nd", "rd", "th", "er", "re", "e", "ème")
_MAX_NESTING = 8


def spell_out(text: str) -> str:
    """Replaces the marks by `^` and `_`, with brackets where the end would be unclear."""
    for _ in range(_MAX_NESTING):
        if END not in text:
            return text
        text = _SEAM.sub(lambda found: found[0].replace(END + found[1], ""), text)
        text = _MARKED.sub(_spelt, text)
    return _MARK.sub(" ", text)


def _spelt(found: re.Match[str]) -> str:
    raised, inner = found[1] == RAISED, found[2].strip()
    before, after = found.string[found.start() - 1 : found.start()], found.string[found.end() : found.end() + 1]
    ordinal = raised and before.isdigit() and inner in _ORDINALS
    chemical = not raised and before.isalpha() and inner.isdigit() and not after.isdigit()
    if ordinal or chemical or _APART_AS_IT_IS.fullmatch(inner):
        return found[2]
    space = " " * found[2][-1].isspace()
    clear = inner.isalnum() and (space or not after.isalnum())
    return f"{'^' if raised else '_'}{inner if clear else f'({inner})'}{space}"
