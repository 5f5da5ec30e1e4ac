"""What the step of a Python workflow keeps: all that a worker needs in order to run its code again from the top."""

from dataclasses import dataclass, field

from roundel_contracts.activations import RequestedStep, StepEnding, WorkflowStart
from roundel_core.packed import Packed, Unpacked


@dataclass(slots=True)
class CodeState:
    """Its lists only grow, so whoever holds one with a length holds a moment of the history."""

    held_start: WorkflowStart | Packed[WorkflowStart]
    keys: list[str] = field(default_factory=list)
    """Of its steps, by number."""
    numbers: dict[str, int] = field(default_factory=dict)
    asked: list[RequestedStep] = field(default_factory=list)
    ended: list[StepEnding] = field(default_factory=list)
    requested: int = 0
    """How many endings the open activation tells of."""
    seen: int = -1
    """How many the code had been given when it last answered."""
    patches: tuple[str, ...] = ()
    sagas: tuple[int, ...] = ()
    """The `ctx.saga()` blocks that were open then."""
    waived: frozenset[str] = frozenset()
    """The keys of the steps whose rejections the code has handled by name, on its way to success."""
    again: list[str] = field(default_factory=list)
    """The keys of the steps that a new attempt has yet to begin again."""
    has_forgotten: bool = False
    """True once a new attempt has dropped steps from the history. The code may ask for those again."""
    start = Unpacked[WorkflowStart]()

    def add(self, key: str, asked: RequestedStep) -> None:
        self.numbers[key] = len(self.keys)
        self.keys.append(key)
        self.asked.append(asked)
