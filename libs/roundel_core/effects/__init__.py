"""The kinds of effect. Each module says what is sent, what an answer leads to, and what cancelling does.

An effect is committed before it starts, stays in `RunState.effects` while it is open, and gets one outcome. To add a
kind, write its module, list it here, and give the orchestrator's dispatcher a sender for it if anything is to be sent.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import Event, Payload
from roundel_core.effects import activation, lookup, model, review, signal, timer, tool
from roundel_core.kernel.inputs import EffectAnswer
from roundel_core.kernel.run import EffectId, EffectKind, Next, OpenEffect, RunState, Step


class EffectHandlers(NamedTuple):
    answers: Any
    """The types of answer that this kind of effect accepts."""
    answered: Callable[[RunState, Any, OpenEffect, Any, Instant], Next]
    cancelled: Callable[[Any, OpenEffect, Failure], Payload | None]
    """Builds the event that ends the effect when its step is interrupted. Gives None if only an answer can end it."""


KINDS: dict[EffectKind, EffectHandlers] = {
    "model": EffectHandlers(model.ANSWERS, model.answered, model.cancelled),
    "tool": EffectHandlers(tool.ANSWERS, tool.answered, tool.cancelled),
    "lookup": EffectHandlers(lookup.ANSWERS, lookup.answered, lookup.cancelled),
    "activation": EffectHandlers(activation.ANSWERS, activation.answered, activation.cancelled),
    "review": EffectHandlers(review.ANSWERS, review.answered, review.cancelled),
    "timer": EffectHandlers(timer.ANSWERS, timer.answered, timer.cancelled),
    "signal": EffectHandlers(signal.ANSWERS, signal.answered, signal.cancelled),
}


def answer(run: RunState, id: EffectId, given: EffectAnswer, now: Instant) -> list[Event]:
    """The events that record an answer. One that is late or repeated gives none."""
    if (effect := run.effects.get(id)) is None:
        return tool.answered_late(run, id, given, now)
    kind = KINDS[effect.kind]
    found = kind.answered(run, id, effect, given, now) if isinstance(given, kind.answers) else []
    return [each if isinstance(each, Event) else Event(each, effect.step.path) for each in found]


def cancel(run: RunState, step: Step, cause: Failure) -> Next:
    """Return the events that cancel an interrupted step's effects, except those whose answer must be awaited."""
    ends = (KINDS[kind].cancelled(id, run.effects[id], cause) for id, kind in step.effects.items())
    return [end for end in ends if end]
