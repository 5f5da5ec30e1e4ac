"""The state of a Python workflow: the history that its code replays, and the values that reviewers replaced."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal

from roundel_contracts.activations import RequestedStep, StepEnding, WorkflowStart
from roundel_contracts.base import Json
from roundel_contracts.earlier_calls import EarlierCall
from roundel_core.packed import Packed, Unpacked
from roundel_values.json_values import as_text


@dataclass(slots=True)
class WorkflowState:
    """A workflow's history. Its lists only grow, so a length identifies a point in that history."""

    held_start: WorkflowStart | Packed[WorkflowStart]
    keys: list[str] = field(default_factory=list)
    """The keys of the workflow's steps, by number."""
    numbers: dict[str, int] = field(default_factory=dict)
    asked: list[RequestedStep] = field(default_factory=list)
    ended: list[StepEnding] = field(default_factory=list)
    requested: int = 0
    """How many endings the open activation includes."""
    seen: int = -1
    """How many endings the code had seen when it last answered."""
    patches: tuple[str, ...] = ()
    sagas: tuple[int, ...] = ()
    """The `ctx.saga()` blocks that were open at the code's last answer."""
    waived: frozenset[str] = frozenset()
    """The keys of the steps whose rejections the code caught by name, on its way to success."""
    again: list[str] = field(default_factory=list)
    """The keys of the steps that a new attempt has yet to begin again."""
    dropped_steps: bool = False
    """True once a new attempt has dropped steps from the history. The code may ask for those again."""
    start = Unpacked[WorkflowStart]()

    def add(self, key: str, asked: RequestedStep) -> None:
        self.numbers[key] = len(self.keys)
        self.keys.append(key)
        self.asked.append(asked)


_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?:e[+-]?\d{1,4})?(?!\w)")
_WORD = re.compile(r"\w+")


@dataclass(frozen=True, slots=True)
class WorkflowEdit:
    told: EarlierCall
    """The edit as reviewers are shown it. Its `arguments` are the value before and after."""
    reaches_the_code: bool
    """False if the code never learns of the edit, as with a step's input, or also keeps the original."""
    numbers: frozenset[Decimal]
    texts: frozenset[str]
    """The replaced texts, as `numbers` has the replaced numbers."""
    only_numbers: bool
    kept: frozenset[str]

    @classmethod
    def of(cls, told: EarlierCall, *, reaches_the_code: bool) -> "WorkflowEdit":
        before, after = told.arguments
        old = list(_replaced(before, after))
        numbers = [as_text(each) for each in old if _NUMBER.fullmatch(as_text(each).removeprefix("-"))]
        texts = {_words(each) for each in old if isinstance(each, str) and each not in numbers and _WORD.search(each)}
        amounts = frozenset(Decimal(each.removeprefix("-")) for each in numbers)
        kept = frozenset(map(as_text, _leaves(after)))
        return cls(told, reaches_the_code, amounts, frozenset(texts), len(numbers) == len(old), kept)

    def may_be_undone_by(self, tool: str, arguments: Json) -> bool:
        """Whether a write may carry what was replaced.

        Code that the edit has not reached may compute anything from the original. Only further calls of the edited
        tool need not be suspected of that, since the rule that had a person asked judges them too.
        """
        is_blind = not self.reaches_the_code and tool != self.told.tool
        for text in map(as_text, _leaves(arguments)):
            numbers = {Decimal(each) for each in _NUMBER.findall(text)}
            if numbers & self.numbers or (self.texts and any(map(_words(text).__contains__, self.texts))):
                return True
            if is_blind and text not in self.kept and (numbers or not self.only_numbers):
                return True
        return False


def _words(text: str) -> str:
    return f" {' '.join(_WORD.findall(text.lower()))} "


def _replaced(before: Json, after: Json) -> Iterator[Json]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key, value in before.items():
            yield from _replaced(value, after.get(key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for pair in zip(before, after, strict=True):
            yield from _replaced(*pair)
    else:
        kept = set(map(as_text, _leaves(after)))
        yield from (each for each in _leaves(before) if as_text(each) not in kept)


def _leaves(value: Json) -> Iterator[Json]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value
