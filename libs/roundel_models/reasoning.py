"""Separates a model's answer from the reasoning that its server left in the text, between tags such as `<think>`.

Many chat templates put the opening tag in the prompt, so that the text has only the closing one.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import regex

from roundel_models.provider import OnText
from roundel_values.json_values import BadValue, parse

_NAMES = ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")
_TOKENS = {
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
"""The special tokens that open reasoning, each with its closing one. A tokenizer writes each in only one way."""
_TAGS = {f"<{name}>": f"</{name}>" for name in _NAMES} | _TOKENS
"""Each opening tag with its closing one, as `_canonical` spells them."""
_CLOSING = set(_TAGS.values())
_LITERALS = (*_TOKENS, *_TOKENS.values(), "```")
_ATTRIBUTE = r"""\s++[\w:.-]++(?:\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s<>/]++))?"""
_MARK = regex.compile(
    "|".join(map(regex.escape, _LITERALS))
    + rf"|<\s*+(?P<closes>/\s*+)?(?P<name>(?i:{'|'.join(_NAMES)}))"
    + rf"(?:(?=[^<>=]*+=)(?:{_ATTRIBUTE})++)?\s*+(?P<empty>/\s*+)?>"
)
"""A tag or a code fence. With no `=` in it, `<think it over>` is a placeholder in prose, and no tag."""
_MAY_START = re.compile(f"[{re.escape(''.join({mark[0] for mark in _LITERALS}))}]")
_LONGEST = 1000
"""How many characters a stream holds back while they may be the start of a tag."""
_AROUND = 12
"""How many characters on each side of a tag are read, to tell whether the answer only mentions it."""

_OPENS_A_QUOTE = re.compile(r"(^|[\s(])[`\"'“(]\Z")
_IN_A_SENTENCE = re.compile(r"[\w,] \Z")
_LEADS_TO_A_NAME = re.compile(r"\b(tags?|tokens?|markers?|the|an?|with|by|and|or|after|before|until|closing) \Z", re.I)
_FOLLOWS_A_NAME = re.compile(r"[.,;:)]| (tags?|tokens?|markers?)\b")
_SENTENCE_GOES_ON = re.compile(r" [a-z]")
_JSON_STARTS = ("{", "[", '"', "`")
_OPENS_AS_REASONING = re.compile(
    r"(ok(ay)?|alright|hm+|so|first|wait|got it)[,.…]|(we|i) (need|have|are|should|must)\b|let( me|'s)\b|(the )?user\b"
    r"|(here's a )?thinking process|嗯|好的|首先|用户|我们",
    re.IGNORECASE,
)

REASONS_UNMARKED = re.compile(r"deepseek-r1|qwq|-thinking", re.IGNORECASE)
"""The names of models whose templates are known to open the reasoning."""


class StrippedReply(NamedTuple):
    answer: str
    unmarked: bool
    """True if the text began with reasoning that had no opening tag."""
    doubtful: bool = False
    """True if the closing tag was inside a sentence, so the answer may be only the end of one that mentions the tag."""


def strip_reasoning(text: str, instructions: str = "") -> StrippedReply:
    """Remove the reasoning from a whole reply. A tag inside a JSON value is data."""
    if not any(found[0] != "```" for found in _MARK.finditer(text)) or _is_json(text):
        return StrippedReply(text, False)
    for heeds_fences in (True, False):
        stream = ReasoningFilter(lambda piece: None, instructions, hold=True, heeds_fences=heeds_fences)
        stream.add(text)
        stream.end()
        if not stream.fenced:  # A fence that never ends was the reasoning's, and holds no code.
            break
    answer = "".join(stream.answer)
    return StrippedReply(answer, stream.unmarked, stream.mid_sentence and len(answer.split()) > 1)


def _canonical(found: regex.Match[str]) -> str:
    """Spell a tag in lower case, without spaces or attributes: `</ Think >` is `</think>`."""
    if not found["name"]:
        return found[0]
    return f"<{'/' * bool(found['closes'])}{found['name'].lower()}{'/' * bool(found['empty'])}>"


def _is_json(text: str) -> bool:
    with suppress(BadValue):
        parse(fenced[1] if (fenced := re.fullmatch(r"(?s)```\w*\n(.*)```", text.strip())) else text)
        return True
    return False


class ReasoningFilter:
    """Takes a reply piece by piece, and passes on what is not reasoning.

    With `hold`, nothing is passed on until a closing tag or the end shows where the answer begins. With `expects_json`,
    that goes for a reply that does not begin as JSON. `<reasoning>` is part of the answer if `instructions` name it.
    `withdraw` is called if what was passed on turns out to be reasoning.
    """

    def __init__(
        self,
        on_text: OnText,
        instructions: str = "",
        *,
        hold: bool,
        expects_json: bool = False,
        heeds_fences: bool = True,
        withdraw: Callable[[], None] = lambda: None,
    ) -> None:
        self.answer: list[str] = []
        self.unmarked = self.fenced = self.mid_sentence = False
        self._instructions = instructions
        self._heeds_fences, self._withdraw = heeds_fences, withdraw
        self._on_text, self._hold, self._expects_json = on_text, hold, expects_json
        self._passed_on = 0
        """How many pieces of `answer` have been passed on."""
        self._unread = ""
        """The end of the text, while it may be the start of a tag."""
        self._before = ""
        """The last characters of the answer."""
        self._closing: str | None = None
        """The tag that ends the reasoning which is being read."""
        self._first = ""
        """The answer's first character that is not white space."""
        self._quoted_opening = False
        """True if the answer has quoted an opening tag, and not yet the closing one."""
        self._after_reasoning = self._in_string = self._escaped = False

    def add(self, piece: str) -> None:
        self._read(self._unread + piece, ended=False)
        if self._first and not self._hold:
            self._pass_on()

    def end(self) -> None:
        self._read(self._unread, ended=True)
        self._pass_on()

    def release(self) -> None:
        """Stop holding the reply back, unless it reads as reasoning, or is not the JSON that is expected."""
        prose = self._expects_json and self._first not in _JSON_STARTS
        at_a_tag = self.mid_sentence or _MARK.match(self._unread)
        if not (prose or at_a_tag or _OPENS_AS_REASONING.match("".join(self.answer).lstrip())):
            self._hold = False
            self.add("")

    def _pass_on(self) -> None:
        if text := "".join(self.answer[self._passed_on :]):
            self._on_text(text)
        self._passed_on = len(self.answer)

    def _read(self, text: str, *, ended: bool) -> None:
        if not _MAY_START.search(text):
            self._keep(text)
            self._unread = ""
            return
        start = 0
        for found in _MARK.finditer(text):
            self._keep(text[start : found.start()])
            start, following = found.end(), text[found.end() : found.end() + _AROUND]
            if _canonical(found) in _CLOSING and not self._closing and len(following) < _AROUND and not ended:
                self._unread = text[found.start() :]
                return
            self._take_mark(found[0], _canonical(found), following)
        unfinished = None if ended else _MARK.search(text, max(start, len(text) - _LONGEST), partial=True)
        end = unfinished.start() if unfinished else len(text)
        self._keep(text[start:end])
        self._unread = text[end:]

    def _take_mark(self, written: str, mark: str, following: str) -> None:
        if self._closing:
            if mark == self._closing:
                self._closing, self._hold, self._after_reasoning = None, False, True
        elif mark == "```":
            starts_a_line = not self._before.rpartition("\n")[2].strip()
            self.fenced = self._heeds_fences and starts_a_line and not self.fenced
            self._keep(mark)
        elif self._is_asked_for(mark) or self._is_quoted(mark, following):
            self._keep(written)
            self._quoted_opening |= mark in _TAGS and not (self._in_string or self.fenced)
        elif mark not in _CLOSING:
            self._closing, self._after_reasoning = _TAGS.get(mark), self._after_reasoning or mark not in _TAGS
            self.answer = self.answer if self._first else []
        else:
            if self._passed_on:
                self._withdraw()
            self.unmarked |= bool(self._first) and not self._after_reasoning
            self.mid_sentence = bool(_IN_A_SENTENCE.search(self._before) and _SENTENCE_GOES_ON.match(following))
            self.answer, self._passed_on, self._first, self._before = [], 0, "", ""
            self._hold, self._after_reasoning = self.mid_sentence, True

    def _is_asked_for(self, tag: str) -> bool:
        return tag.strip("</>") == "reasoning" and "<reasoning>" in map(_canonical, _MARK.finditer(self._instructions))

    def _is_quoted(self, tag: str, following: str) -> bool:
        """True if the answer only mentions a tag: in code, in a string, in quotation marks or as a noun."""
        if self._in_string or self.fenced:
            return True
        if tag not in _CLOSING:
            return bool(_OPENS_A_QUOTE.search(self._before) or _IN_A_SENTENCE.search(self._before))
        if self._quoted_opening:
            self._quoted_opening = False
            return not self._before.endswith("\n")
        if _OPENS_A_QUOTE.search(self._before) and following.strip():
            return True
        if _LEADS_TO_A_NAME.search(self._before) and _SENTENCE_GOES_ON.match(following):
            return True
        return bool(_IN_A_SENTENCE.search(self._before) and _FOLLOWS_A_NAME.match(following))

    def _keep(self, text: str) -> None:
        if self._closing or not (text := text.lstrip() if self._after_reasoning and not self._first else text):
            return
        if not self._first and (first := text.lstrip()[:1]):
            self._first = first
            self._hold |= self._expects_json and first not in _JSON_STARTS and not self._after_reasoning
        if self._first in ("{", "["):
            self._follow_strings(text)
        self._before = (self._before + text)[-_AROUND:]
        self.answer.append(text)

    def _follow_strings(self, text: str) -> None:
        """Track whether the text is inside a JSON string.

        None holds a line break, so a stray quote affects only its line.
        """
        for character in text:
            if character == "\n" or (character == '"' and not self._escaped):
                self._in_string = character == '"' and not self._in_string
            self._escaped = character == "\\" and not self._escaped
