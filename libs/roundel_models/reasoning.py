"""Separates a model's answer from the reasoning that its server left in the text, between tags such as `<think>`.

Many chat templates put the opening tag in the prompt, so that the text has only the closing one.
"""

import re
from contextlib import suppress
from typing import NamedTuple

from roundel_contracts.values import BadValue, parse
from roundel_models.provider import OnText

_NAMES = ("think", "thinking", "thought", "seed:think", "mm:think")
_OPENING = (*(f"<{name}>" for name in _NAMES), "[THINK]", "◁think▷")
_CLOSING = (*(f"</{name}>" for name in _NAMES), "[/THINK]", "◁/think▷")
_MARK = re.compile("|".join(map(re.escape, (*_OPENING, *_CLOSING, "```"))))
_STARTS = {mark[:length] for mark in (*_OPENING, *_CLOSING, "```") for length in range(1, len(mark))}
_LONGEST = max(map(len, _CLOSING))

_OPENS_A_QUOTE = re.compile(r"(^|[\s(])[`\"'“(]\Z")
_IN_A_SENTENCE = re.compile(r"[\w,] \Z")
_SENTENCE_GOES_ON = re.compile(r"[.,;:)]| [a-z]")
_JSON_STARTS = ("{", "[", '"', "`")

REASONS_UNMARKED = re.compile(r"deepseek-r1|qwq|-thinking", re.IGNORECASE)
"""The names of models whose templates are known to open the reasoning."""


class Separated(NamedTuple):
    answer: str
    unmarked: bool
    """The text began with reasoning that had no opening tag."""


def separate(text: str) -> Separated:
    """The answer in a whole reply. A tag inside a JSON value is data."""
    if not any(mark != "```" for mark in _MARK.findall(text)) or _is_json(text):
        return Separated(text, False)
    for heeds_fences in (True, False):
        stream = AnswerStream(lambda piece: None, hold=True, heeds_fences=heeds_fences)
        stream.add(text)
        stream.end()
        if not stream.fenced:  # A fence that never ends was the reasoning's, and holds no code.
            break
    return Separated("".join(stream.answer), stream.unmarked)


def _is_json(text: str) -> bool:
    with suppress(BadValue):
        parse(fenced[1] if (fenced := re.fullmatch(r"(?s)```\w*\n(.*)```", text.strip())) else text)
        return True
    return False


class AnswerStream:
    """Takes a reply piece by piece, and passes on what is not reasoning.

    With `hold`, nothing is passed on until a closing tag or the end shows where the answer begins. With `expects_json`,
    that goes for a reply that does not begin as JSON.
    """

    def __init__(self, on_text: OnText, *, hold: bool, expects_json: bool = False, heeds_fences: bool = True) -> None:
        self.answer: list[str] = []
        self.unmarked = self.fenced = False
        self._heeds_fences = heeds_fences
        self._on_text, self._hold, self._expects_json = on_text, hold, expects_json
        self._passed_on = 0
        """How many pieces of `answer`."""
        self._unread = ""
        """The end of the text, while it may be the start of a tag."""
        self._before = ""
        """The last two characters of the answer."""
        self._closing: str | None = None
        """The tag that ends the reasoning which is being read."""
        self._first = ""
        """The answer's first character that is not white space."""
        self._quoted_opening = False
        """The answer has quoted an opening tag, and not yet the closing one."""
        self._after_reasoning = self._in_string = self._escaped = False

    def add(self, piece: str) -> None:
        self._read(self._unread + piece, ended=False)
        if self._first and not self._hold:
            self._pass_on()

    def end(self) -> None:
        self._read(self._unread, ended=True)
        self._pass_on()

    def _pass_on(self) -> None:
        if text := "".join(self.answer[self._passed_on :]):
            self._on_text(text)
        self._passed_on = len(self.answer)

    def _read(self, text: str, *, ended: bool) -> None:
        start = 0
        for found in _MARK.finditer(text):
            self._keep(text[start : found.start()])
            start, following = found.end(), text[found.end() : found.end() + 2]
            if found[0] in _CLOSING and not self._closing and len(following) < 2 and not ended:
                self._unread = text[found.start() :]
                return
            self._take_mark(found[0], following)
        places = () if ended else range(max(start, len(text) - _LONGEST), len(text))
        end = next((place for place in places if text[place:] in _STARTS), len(text))
        self._keep(text[start:end])
        self._unread = text[end:]

    def _take_mark(self, mark: str, following: str) -> None:
        if self._closing:
            if mark == self._closing:
                self._closing, self._hold, self._after_reasoning = None, False, True
        elif mark == "```":
            starts_a_line = self._before.endswith("\n") or not self._before.strip()
            self.fenced = self._heeds_fences and starts_a_line and not self.fenced
            self._keep(mark)
        elif self._is_quoted(mark, following):
            self._keep(mark)
        elif mark in _OPENING:
            self._closing = _CLOSING[_OPENING.index(mark)]
            self.answer = self.answer if self._first else []
        else:
            if self._passed_on:  # That cannot be taken back, so its readers are shown where it ends.
                self._keep(f"{mark}\n")
                self._pass_on()
            self.unmarked |= bool(self._first) and not self._after_reasoning
            self.answer, self._passed_on, self._first, self._before = [], 0, "", ""
            self._hold, self._after_reasoning = False, True

    def _is_quoted(self, tag: str, following: str) -> bool:
        """Whether the answer only speaks of a tag: in code, in a string, in quotation marks or inside a sentence."""
        if self._in_string or self.fenced:
            return True
        if tag in _OPENING:
            return bool(_OPENS_A_QUOTE.search(self._before) or _IN_A_SENTENCE.search(self._before))
        if self._quoted_opening:
            self._quoted_opening = False
            return not self._before.endswith("\n")
        if _OPENS_A_QUOTE.search(self._before) and following.strip():
            return True
        return bool(_IN_A_SENTENCE.search(self._before) and _SENTENCE_GOES_ON.match(following))

    def _keep(self, text: str) -> None:
        if self._closing or not (text := text.lstrip() if self._after_reasoning and not self._first else text):
            return
        if not self._first and (first := text.lstrip()[:1]):
            self._first = first
            self._hold |= self._expects_json and first not in _JSON_STARTS and not self._after_reasoning
        if self._first in ("{", "["):
            self._follow_strings(text)
        self._quoted_opening |= text in _OPENING and not (self._in_string or self.fenced)
        self._before = (self._before + text)[-2:]
        self.answer.append(text)

    def _follow_strings(self, text: str) -> None:
        """No JSON string holds a line break, so a stray quotation mark in prose reaches no further than its line."""
        for character in text:
            if character == "\n" or (character == '"' and not self._escaped):
                self._in_string = character == '"' and not self._in_string
            self._escaped = character == "\\" and not self._escaped
