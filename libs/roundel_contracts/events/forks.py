"""The event that begins a fork. It wraps the inherited events, so that none is counted as new work or cost."""

from typing import Self

from roundel_contracts.base import Contract, Instant, Json, omit_empty
from roundel_contracts.conversation import ThreadHistory
from roundel_contracts.earlier_calls import EarlierCall
from roundel_contracts.events.payload import Event, Payload, revive
from roundel_values.json_reader import WINDOW_BYTES, JsonReader


class Inherited(Contract):
    """An event of a run that the fork descends from."""

    run: str = omit_empty("")
    """The id of the event's run, given only where it differs from the previous event's."""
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
    """The run continues from another run's state. Open steps are requested again, and approvals are not inherited."""

    LONG_FIELDS = ("inherited",)

    parent: str
    at: int
    time: Instant
    """The time of the event `at`. Timers keep the remaining time that they had then."""
    inherited: tuple[Inherited, ...] = ()
    """The parent's events up to the last input at or before `at`. What followed from that input is decided again."""
    history: ThreadHistory | None = omit_empty(None)
    """The conversation that the parent had from its thread."""
    model: str | None = omit_empty(None)
    """The model that replaces that of every agent."""
    precedents: tuple[EarlierCall, ...] = omit_empty(())
    """The parent's writes that had no outcome yet at `at`, or came later."""
    repeat_writes: bool = omit_empty(False)
    """True if the fork is meant to make the writes of other runs again."""
    barred: tuple[str, ...] = omit_empty(())
    """The people who started the fork's ancestors."""
    queued: bool = omit_empty(False)
    """True if the fork is a retry that waits for its turn in its thread."""

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Read a huge payload one inherited event at a time, so that a thread can release the GIL between them."""
        if len(content) <= WINDOW_BYTES:
            return super().from_bytes(content)
        reader = JsonReader(content)
        fields = {
            key: [Inherited.model_validate(each) for each in reader.items()] if key == "inherited" else reader.value()
            for key in reader.keys()  # noqa: SIM118 - no dict
        }
        if reader.peek():
            raise ValueError("The JSON goes on after its end.")
        return cls.model_validate(fields)
