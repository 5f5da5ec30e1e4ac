"""A run's open effects as one table, and the input that answers one of them."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from roundel_contracts.events.outside import MemoryCompleted, MemoryFailed
from roundel_contracts.events.run import ModelCompleted, ModelFailed
from roundel_contracts.tool_calls import Answer
from roundel_core.run import inputs
from roundel_core.run.state import Call, Run, Step
from roundel_core.strategies.keyed import Move

EffectAnswer: TypeAlias = ModelCompleted | ModelFailed | Answer | MemoryCompleted | MemoryFailed | Move


class OpenEffect(NamedTuple):
    """A request that is committed and has no outcome yet."""

    kind: str
    step: Step
    call: Call | None = None


def open_effects(run: Run, among: Iterable[int] | None = None) -> dict[int, OpenEffect]:
    """The run's open effects by the `seq` of their request: all of them, or those `among` the given ones."""
    found = {}
    for seq in (*run.requests, *run.recalls, *run.evaluations) if among is None else among:
        if request := run.requests.get(seq):
            found[seq] = OpenEffect("tool" if request[1] else "model", *request)
        elif seq in run.recalls:
            found[seq] = OpenEffect("lookup", run.recalls[seq])
        elif seq in run.evaluations:
            found[seq] = OpenEffect("activation", run.evaluations[seq])
    return found


def answered(seq: int, answer: EffectAnswer) -> inputs.Input:
    """The input that gives a run the answer to its request `seq`."""
    if isinstance(answer, ModelCompleted | ModelFailed):
        return inputs.ModelAnswered(answer)
    if isinstance(answer, MemoryCompleted | MemoryFailed):
        return inputs.Recalled(answer)
    return inputs.Evaluated(seq, answer) if isinstance(answer, Move) else inputs.ToolAnswered(seq, answer)
