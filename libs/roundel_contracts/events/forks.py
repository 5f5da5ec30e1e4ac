"""How a fork begins. What it inherits is inside one event, so that nobody takes it for new work, or new cost."""

from typing import Literal

from pydantic import Field

from roundel_contracts.base import Contract, Failure, Instant, Json, seldom
from roundel_contracts.conversation import ThreadHistory
from roundel_contracts.events.payload import Event, Payload, revive


class Inherited(Contract):
    """An event of a run that the fork descends from."""

    run: str = seldom("")
    """Given where it changes."""
    seq: int
    type: str
    version: int
    time: Instant
    step: str = seldom("")
    actor: str
    data: Json

    @classmethod
    def of(cls, event: Event, run: str) -> "Inherited":
        data, where = event.data, {"seq": event.seq, "time": event.time, "step": event.step, "actor": event.actor}
        return cls(run=run, type=data.TYPE, version=data.VERSION, data=data.model_dump(mode="json"), **where)

    def event(self) -> Event:
        return Event(revive(self.type, self.version, self.data), self.step, self.actor, self.seq, self.time)


class Precedent(Contract):
    """A write that was sent after the point of the fork, and that the fork must not repeat unasked."""

    run: str
    effect: str
    key: str
    step: str
    tool: str
    arguments: tuple[Json, ...]
    """As they were first asked for, and as they were sent if a person changed them."""
    sent: bool
    """It was under way at the point of the fork, so the fork needs no leave to take its outcome."""
    outcome: Literal["completed", "failed", "unknown", "given"]
    """The last is a result that the fork was given in the place of the real one, for any call."""
    result: Json = Field(default=None, exclude_if=lambda result: result is None)
    excerpt: str | None = seldom(None)
    error: Failure | None = seldom(None)


class RunForked(Payload, type="run.forked"):
    """The run goes on from another's state. What was open there is asked for anew, and no approval counts."""

    parent: str
    at: int
    time: Instant
    """Of the event `at`. Timers have as long to go as they had then."""
    inherited: tuple[Inherited, ...] = ()
    """Up to the last input at or before `at`. What followed from that input is decided again."""
    history: ThreadHistory | None = seldom(None)
    """What the parent had from its thread."""
    model: str | None = seldom(None)
    """The one that all its agents were given."""
    precedents: tuple[Precedent, ...] = seldom(())
