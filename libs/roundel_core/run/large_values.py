"""Packs the large values that a step holds, so that one which many steps are given is in memory once."""

import pickle
from collections.abc import Callable
from typing import Any

from roundel_contracts.base import Contract
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.events.forks import RunForked
from roundel_core.kernel.run import Run, Step
from roundel_core.packed import Packed
from roundel_values.digits import decode, encode
from roundel_values.pieces import LARGE_BYTES, pieces_of


def pack(run: Run, event: Event, size: int) -> None:
    """After `evolve`, given the size of the event's payload. No value that can be read from the run changes."""
    run.largest = max(run.largest, size)
    if run.largest > LARGE_BYTES:
        for step in run.steps.values() if isinstance(event.data, RunForked) else [run.steps.get(event.step)]:
            if step and step.parent:
                _pack_step(run, step)
        if isinstance(event.data, e.ReviewOpened | e.ReviewDecided | e.ReviewWithdrawn):
            run.reviews.pack(event.data.id, lambda value: _packed(run, value))


def _pack_step(run: Run, step: Step) -> None:
    """An open team reads its input for each member, and an open agent adds to its conversation."""
    input = step.held_input
    if step.ended or not step.team:
        step.held_input = _packed(run, input)
    for call in step.calls if step.is_call else ():
        call.held_arguments = step.held_input if call.held_arguments is input else _packed(run, call.held_arguments)
        if write := run.ledger.writes.get(call.effect):
            write.held_call = _packed_contract(run, write.held_call)
    if step.ended and step.agent:
        step.agent.held_conversation = _packed(run, step.agent.held_conversation, pickle.dumps, pickle.loads)
    if step.ended and step.team and step.team.code:
        step.team.code.held_start = _packed_contract(run, step.team.code.held_start)


def _packed_contract(run: Run, held: Contract | Packed[Any]) -> Any:
    return held if isinstance(held, Packed) else _packed(run, held, type(held).to_bytes, type(held).from_bytes)


def _packed(
    run: Run, value: Any, encode: Callable[[Any], bytes] = encode, decode: Callable[[bytes], Any] = decode
) -> Any:
    if isinstance(value, Packed) or len(content := encode(value)) <= LARGE_BYTES:
        return value
    return Packed(tuple([run.pieces.setdefault(piece, piece) for piece in pieces_of(content)]), decode)
