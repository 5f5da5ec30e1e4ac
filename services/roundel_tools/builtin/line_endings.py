"""Line ends. A model writes "\\n"; a file may have "\\r\\n", "\\r" or a mixture, and keeps what it has."""

import re
from collections import defaultdict, deque
from io import StringIO
from itertools import pairwise

_END = re.compile(r"\r\n|\r|\n")


def lines_of(text: str) -> list[str]:
    """Split a text into lines that keep their ends. Unlike in `str.splitlines`, a form feed ends no line."""
    return StringIO(text, newline="").readlines()


def plain(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def ended_like(old: str, new: str, otherwise: str = "\n") -> str:
    """`new` with the line ends of `old`: a line that both have keeps its own, and any other takes its place's."""
    ends: list[str] = _END.findall(old)
    if len(set(ends)) < 2:
        return plain(new).replace("\n", ends[0] if ends else otherwise)
    *lines, rest = plain(new).split("\n")
    old_lines = _END.split(old)[:-1]
    places: defaultdict[str, deque[int]] = defaultdict(deque)
    for place, line in enumerate(old_lines):
        places[line].append(place)
    kept, at, end = [], 0, ""
    for line in lines:
        same = places.get(line)
        while same and same[0] < at - 1:
            same.popleft()
        at = same.popleft() if same else at
        mine = ends[min(at, len(ends) - 1)]
        end = end if end == "\r" and not line else mine  # Or "\r" and "\n" would read as one end.
        kept.append(line + end)
        at += 1
    return "".join(kept) + rest


def replaced(text: str, old: str, new: str) -> str:
    """Every `old`, whatever its line ends, becomes `new`. All else stays as it is."""
    flat, old = plain(text), plain(old)
    pieces: list[str] = []
    at, usual = 0, _last_end(text) or "\n"
    for between in flat.split(old)[:-1]:
        start = _after(text, at, between)
        end = _after(text, start, old)
        # A match within one line has no end of its own. Looking only so far keeps the whole of this linear.
        following = _END.search(text, end, end + 1000)
        pieces += text[at:start], ended_like(text[start:end], new, following[0] if following else usual)
        at = end
    return _joined([*pieces, text[at:]])


def _joined(pieces: list[str]) -> str:
    """Join pieces, keeping a carriage return and a newline that meet from reading as one line end."""
    pairs = pairwise(["", *filter(None, pieces)])
    return "".join(f"\r{piece}" if before.endswith("\r") and piece[0] == "\n" else piece for before, piece in pairs)


def _after(text: str, start: int, flat: str) -> int:
    """Where in `text` the stretch ends that begins at `start`, and is `flat` once its line ends are plain."""
    *lines, rest = flat.split("\n")
    for line in lines:
        start += len(line)
        start += 2 if text.startswith("\r\n", start) else 1
    return start + len(rest)


def _last_end(text: str) -> str | None:
    at = max(text.rfind("\n"), text.rfind("\r"))
    return None if at < 0 else "\r\n" if text.endswith("\r\n", 0, at + 1) else text[at]
