"""How a fork begins. What it inherits is inside one event, so that nobody takes it for new work, or new cost."""

from roundel_contracts.base import Contract, Instant, Json, omit_empty
from roundel_contracts.conversation import ThreadHistory
from roundel_contracts.earlier_calls import EarlierCall
from roundel_contracts.events.payload import Event, Payload, revive


class Inherited(Contract):
    """An event of a run that the fork descends from."""

    run: str = omit_empty("")
    """Given where it changes."""
    seq: int
    type: str
    version: int
    time: Instant
    step: str = omit_empty("")
    actor: str
    data: Json

    @classmethod
    def of(cls, event: Event, run: str) -> "Inherited":
        data, where = event.data, {"seq": event.seq, "time": event.time, "step": event.step, "actor": event.actor}
        return cls(run=run, type=data.TYPE, version=data.VERSION, data=data.to_value(), **where)

    def event(self) -> Event:
        return Event(revive(self.type, self.version, self.data), self.step, self.actor, self.seq, self.time)


class RunForked(Payload, type="run.forked"):
    """The run goes on from another's state. What was open there is asked for anew, and no approval counts."""

    parent: str
    at: int
    time: Instant
    """Of the event `at`. Timers have as long to go as they had then."""
    inherited: tuple[Inherited, ...] = ()
    """Up to the last input at or before `at`. What followed from that input is decided again."""
    history: ThreadHistory | None = omit_empty(None)
    """What the parent had from its thread."""
    model: str | None = omit_empty(None)
    """The one that all its agents were given."""
    precedents: tuple[EarlierCall, ...] = omit_empty(())
    """The parent's writes that had no outcome yet at `at`, or came later."""
    repeat_writes: bool = omit_empty(False)
    """True if the fork is meant to make the writes of other runs again."""
    barred: tuple[str, ...] = omit_empty(())
    """Who started the runs that it descends from."""
    queued: bool = omit_empty(False)
    """True if it is a retry that waits for its turn in its thread."""
