"""The projection of schedules and triggers, and the queries on schedules."""

from collections.abc import Collection
from dataclasses import dataclass

from roundel_contracts.base import Instant
from roundel_contracts.events.schedules import ScheduleEvent
from roundel_contracts.records import Head, Record
from roundel_contracts.requests.schedules import GetSchedule, ListSchedules
from roundel_contracts.schedules import OF_WORKFLOW, LastRun, Schedule
from roundel_contracts.views import ENDED, Page, RunStatus
from roundel_core.error_messages import not_found
from roundel_orchestrator.triggers.schedule_state import ScheduleState, evolve, shard_of_schedule
from roundel_orchestrator.triggers.trigger_store import Trigger, apply_definition_events
from roundel_store.database import Connection
from roundel_store.encryption import decrypt, encrypt
from roundel_store.log import Log, Stream
from roundel_store.projections import Projection
from roundel_store.statements import statements

SQL = statements(__file__)

_MAX_PAGE = 100
"""The most schedules in a page, which is small because each holds its input."""


@dataclass
class ScheduleEntry:
    """A schedule, as its stream leaves it at `head`."""

    stream: Stream
    head: Head
    state: ScheduleState
    trigger: Trigger | None
    """The workflow's cron trigger that the schedule must match, if it has one."""


class ScheduleStore:
    """Reads schedules, and finds those that are due."""

    def __init__(self, log: Log, runs: Projection) -> None:
        self._log = log
        self._database = log.database
        self._runs = runs
        self.projection = Projection(log, "schedules", ["schedule.*", "definition.*"], _apply)

    async def due(self, shards: Collection[int], now: Instant) -> list[str]:
        await self.projection.catch_up()
        return [row[0] for row in await self._database.rows(SQL["due_schedules"], list(shards), now, list(ENDED))]

    async def entry(self, stream: str) -> ScheduleEntry | None:
        """Read one schedule, as far as the projection has come."""
        row = await self._database.row(SQL["get_entry"], stream)
        if row is None:
            return None
        place, trigger = (
            Stream(row["workspace"], stream),
            row["trigger"] and Trigger.from_bytes(decrypt(row["trigger"])),
        )
        if row["standing"]:
            return ScheduleEntry(
                place, Head(row["seq"], row["hash"]), ScheduleState.from_bytes(decrypt(row["standing"])), trigger
            )
        head = await self._log.stream_head(place)  # An earlier schedule of the name may have left a stream.
        await self.projection.catch_up()
        if await self._database.rows(SQL["standings_of"], [stream]):
            return None  # It was made meanwhile.
        return ScheduleEntry(place, head, ScheduleState(name=OF_WORKFLOW + trigger.workflow), trigger)

    async def names(self, workspace: str) -> set[str]:
        await self.projection.catch_up()
        return {row[0] for row in await self._database.rows(SQL["names"], workspace)}

    async def get(self, query: GetSchedule) -> Schedule:
        if found := await self._read(query.workspace, query.name, "", 1):
            return found[0]
        raise not_found("schedule", query.name, await self.names(query.workspace))

    async def page(self, query: ListSchedules) -> Page[Schedule]:
        limit = min(query.limit, _MAX_PAGE)
        found = await self._read(query.workspace, None, query.after, limit + 1)
        return Page[Schedule](items=tuple(found[:limit]), next=found[limit - 1].name if len(found) > limit else None)

    async def _read(self, workspace: str, name: str | None, after: str, limit: int) -> list[Schedule]:
        await self.projection.catch_up()
        await self._runs.catch_up()
        rows = await self._database.rows(SQL["list_schedules"], workspace, name, after, limit)
        return [_view(ScheduleState.from_bytes(decrypt(row["standing"])), row["status"]) for row in rows]


def _view(state: ScheduleState, status: RunStatus | None) -> Schedule:
    """Build a schedule's view. `status` is its last run's; a run too new to be indexed has only just started."""
    assert state.made and state.created_at
    return Schedule(
        **dict(state.made.schedule, name=state.name),
        created_by=state.made.created_by,
        created_at=state.created_at,
        paused=state.paused,
        next_tick=None if state.paused else state.next_tick,
        last_tick=state.last_tick,
        last_run=LastRun(id=state.last_run, status=status or "running") if state.last_run else None,
    )


async def _apply(connection: Connection, records: list[Record]) -> None:
    await apply_definition_events(connection, [record for record in records if record.type.startswith("definition.")])
    await _apply_schedule_events(connection, [record for record in records if record.type.startswith("schedule.")])


async def _apply_schedule_events(connection: Connection, records: list[Record]) -> None:
    lasts = {record.stream: record for record in records}
    known = await connection.fetch(SQL["standings_of"], list(lasts))
    states = {row["stream"]: ScheduleState.from_bytes(decrypt(row["standing"])) for row in known}
    for record in records:
        event = record.event()
        assert isinstance(event.data, ScheduleEvent)
        states[record.stream] = evolve(states.get(record.stream) or ScheduleState(name=event.data.name), event)
    rows, gone = [], []
    for stream, last in lasts.items():
        state = states[stream]
        if state.made or state.pending:
            place = (stream, last.workspace, state.name if state.made else None, shard_of_schedule(stream))
            columns = (state.due_at, state.behind, state.last_run, encrypt(state.to_bytes()))
            rows.append((*place, *last.head, *columns, state.made and state.made.version))
        else:
            gone.append(stream)
    await connection.executemany(SQL["put_schedule"], rows)
    await connection.execute(SQL["drop_schedules"], gone)
