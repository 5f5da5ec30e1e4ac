"""A schedule's state, as folded from its stream. These functions are pure."""

from hashlib import sha256

from roundel_contracts.base import Contract, Failure, Instant
from roundel_contracts.events import Event
from roundel_contracts.events import schedules as events
from roundel_contracts.ids import SHARDS, run_id
from roundel_contracts.schedules import Tick


def stream_of(workspace: str, name: str) -> str:
    return f"schedule_{sha256(f'schedule {workspace} {name}'.encode()).hexdigest()[:24]}"


def shard_of_schedule(stream: str) -> int:
    return int(stream.removeprefix("schedule_")[:2], 16) % SHARDS


def run_of(stream: str, tick: Instant) -> str:
    """Derive a tick's run id, on the schedule's own shard so that one lease covers the tick and its run."""
    return run_id(bytes([shard_of_schedule(stream)]) + sha256(f"{stream} {tick.timestamp()}".encode()).digest())


class PendingTick(Contract):
    """A tick that is committed, and has no outcome yet."""

    tick: Instant
    run: str
    behind: str | None = None
    delay: Failure | None = None
    orphaned: bool = False
    """True if the tick's schedule was deleted, though another may have taken the name since."""


class ScheduleState(Contract):
    """A schedule's definition, its next tick, and what became of its last one."""

    name: str
    made: events.ScheduleCreated | None = None
    """The event that created or last changed the schedule, or None once it is deleted."""
    created_at: Instant | None = None
    paused: bool = False
    next_tick: Instant | None = None
    pending: PendingTick | None = None
    last_tick: Tick | None = None
    last_run: str | None = None

    @property
    def behind(self) -> str | None:
        """The run that a queued tick waits for."""
        return self.pending.behind if self.pending and not (self.pending.orphaned or self.paused) else None

    @property
    def due_at(self) -> Instant | None:
        """The time from which the schedule has something to do, whether or not the run ahead ends."""
        if self.pending and not self.behind:
            return self.pending.tick
        return None if self.paused else self.next_tick

    def but(self, **changes: object) -> "ScheduleState":
        return self.model_copy(update=changes)


def evolve(state: ScheduleState, event: Event) -> ScheduleState:
    pending = state.pending
    match data := event.data:
        case events.ScheduleChanged():
            return state.but(made=data, next_tick=data.next_tick)
        case events.SchedulePaused():
            return state.but(paused=True)
        case events.ScheduleResumed():
            return state.but(paused=False, next_tick=data.next_tick)
        case events.ScheduleCreated():
            return state.but(made=data, created_at=event.time, next_tick=data.next_tick)
        case events.ScheduleDeleted():
            return ScheduleState(name=data.name, pending=pending and pending.model_copy(update={"orphaned": True}))
        case events.ScheduleTicked():
            return state.but(
                pending=PendingTick(tick=data.tick, run=data.run, behind=data.behind),
                last_tick=Tick(at=data.tick, status="queued" if data.behind else "starting"),
                next_tick=data.next_tick,
            )
        case events.ScheduleDelayed() if pending:
            tick = Tick(at=data.tick, status="delayed", error=data.error)
            return state.but(pending=pending.model_copy(update={"delay": data.error}), last_tick=tick)
        case events.ScheduleFired() | events.ScheduleFailed() if pending and pending.orphaned:
            return state.but(pending=None)
        case events.ScheduleFired():
            tick = Tick(at=data.tick, status="fired", run=data.run)
            return state.but(pending=None, last_tick=tick, last_run=data.run)
        case events.ScheduleFailed():
            return state.but(pending=None, last_tick=Tick(at=data.tick, status="failed", error=data.error))
        case events.ScheduleSkipped():
            return state.but(last_tick=Tick(at=data.tick, status="skipped"), next_tick=data.next_tick)
        case events.ScheduleMissed():
            return state.but(last_tick=Tick(at=data.tick, status="missed"), next_tick=data.next_tick)
    return state
