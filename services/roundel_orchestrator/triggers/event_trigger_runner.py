"""Follows the log for the event triggers on this orchestrator's shards, each in order and at its own pace.

A run's id is derived from the trigger and the event, so an event that is read twice begins one run.
"""

import asyncio
from collections.abc import Awaitable, Callable
from hashlib import sha256
from typing import NamedTuple

import structlog
from prometheus_client import Counter

from roundel_contracts.access import RUNTIME, Caller
from roundel_contracts.base import Failure
from roundel_contracts.events import Event
from roundel_contracts.events.triggers import Cause, TriggerDelayed, TriggerEvent, TriggerFailed, starts_runs
from roundel_contracts.ids import run_id
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.records import Record
from roundel_contracts.requests import StartRun
from roundel_contracts.views import NewRun
from roundel_core.expressions.conditions import holds
from roundel_orchestrator.limits.workspaces import WorkspaceLimits
from roundel_orchestrator.runs.shards import ShardLeases
from roundel_orchestrator.triggers.causes import CauseChains
from roundel_orchestrator.triggers.schedule_runner import OUR_OWN_TROUBLE
from roundel_orchestrator.triggers.trigger_store import SQL, Trigger, shard_of_trigger
from roundel_service import spans, tracing
from roundel_service.clock import now
from roundel_service.notifications import notifiable
from roundel_service.runtime import Runtime
from roundel_store.appender import LeaseLost, SeriesPosition, SeriesPositionTaken, StreamConflict
from roundel_store.database import Row
from roundel_store.encryption import decrypt
from roundel_store.leases import Lease
from roundel_store.log import Stream
from roundel_store.projections import Projection
from roundel_values import digits

_AT_ONCE = 4
_PAGE_EVENTS = 100
_PAUSE_SECONDS = 0.25

_OUTCOMES = Counter("roundel_trigger_events", "What became of the events that triggers matched here", ["type"])

logger = structlog.get_logger()


class _TriggerPass(NamedTuple):
    """One pass over a trigger's new events. It holds one lease throughout, so no run is started twice."""

    stream: Stream
    lease: Lease
    trigger: Trigger
    latest: Trigger
    """The version that runs, and so the one whose author they are started by."""


class EventTriggerRunner:
    """Starts a workflow's run for each new event that its trigger matches."""

    def __init__(
        self,
        runtime: Runtime,
        triggers: Projection,
        shards: ShardLeases,
        start: Callable[[StartRun, Cause, SeriesPosition | None, Lease], Awaitable[None]],
    ) -> None:
        self._runtime = runtime
        self._log = runtime.log
        self._triggers = triggers
        self._shards = shards
        self._start = start
        self._workspaces = WorkspaceLimits(runtime)
        self._causes = CauseChains(runtime.log)
        self._behind = False

    async def round(self) -> None:
        """A page for each trigger. With none, it leaves the log alone: the schedules' round finds the first."""
        await self._runtime.started.wait()
        await asyncio.sleep(0 if self._behind else _PAUSE_SECONDS)
        self._behind, database = False, self._runtime.database
        if not await database.value(SQL["any_event_trigger"], list(self._shards.held)):
            return
        head = await self._log.head()
        await self._triggers.catch_up()
        rows = iter(await database.rows(SQL["event_triggers_behind"], list(self._shards.held), head))

        async def one_by_one() -> None:
            for row in rows:
                try:
                    await self._attend(row)
                except (StreamConflict, LeaseLost, SeriesPositionTaken, Unavailable):
                    continue  # It is still behind.
                except Exception:
                    logger.exception("trigger_broken", stream=row["stream"])

        await asyncio.gather(*(one_by_one() for _ in range(_AT_ONCE)))

    async def behind(self) -> list[str]:
        """The triggers that have an event of their type still to look at."""
        head, found = await self._log.head(), []
        await self._triggers.catch_up()
        for row in await self._runtime.database.rows(SQL["event_triggers_behind"], list(self._shards.held), head):
            types = [Trigger.from_bytes(decrypt(row["trigger"])).node.event or ""]
            unread = self._log.read_log(row["reached"], row["until"], limit=1, types=types, workspace=row["workspace"])
            if (await unread)[0]:
                found.append(row["stream"])
        return found

    async def _attend(self, row: Row) -> None:
        stream, reached = Stream(row["workspace"], row["stream"]), row["reached"]
        lease = self._shards.lease(shard_of_trigger(stream.name))
        turn = _TriggerPass(
            stream, lease, Trigger.from_bytes(decrypt(row["trigger"])), Trigger.from_bytes(decrypt(row["latest"]))
        )
        assert turn.trigger.node.event
        records, more = await self._log.read_log(
            reached, row["until"], limit=_PAGE_EVENTS, types=[turn.trigger.node.event], workspace=stream.workspace
        )
        for record in await notifiable(self._runtime.database, records):
            if record.payload is not None and starts_runs(record.type) and not await self._settle(turn, record):
                break
            reached = record.position
        else:
            reached = records[-1].position if more else row["until"]
            self._behind |= more
        await self._runtime.database.rows(SQL["advance_event_trigger"], stream.name, row["since"], reached)

    async def _settle(self, turn: _TriggerPass, record: Record) -> bool:
        """Whether the trigger is done with this event."""
        try:
            await self._answer(turn, record)
        except Refused as refused:
            if refused.code in OUR_OWN_TROUBLE:
                raise
            error = Failure(code=refused.code, message=refused.problem.detail, retryable=refused.status in (429, 503))
        except (StreamConflict, LeaseLost, SeriesPositionTaken):
            raise
        except Exception as fault:
            logger.exception("trigger_broken", stream=turn.stream.name, position=record.position)
            message = f"Roundel could not start this run ({type(fault).__name__}). See the orchestrator's log."
            error = Failure(code="internal_error", message=message)
        else:
            return True
        kind = TriggerDelayed if error.retryable else TriggerFailed
        await self._say_once(turn, kind(workflow=turn.trigger.workflow, position=str(record.position), error=error))
        return not error.retryable

    async def _answer(self, turn: _TriggerPass, record: Record) -> None:
        """Start the event's run, unless it is to have none, has one or was given up."""
        name, workspace, content = turn.trigger.workflow, turn.stream.workspace, record.cloudevent()
        if not _matches(turn.trigger, content):
            return
        before = await self._causes.of(record)
        if name in before.workflows:
            return
        entropy = sha256(f"{turn.stream.name} {record.id}".encode()).digest()
        run = run_id(bytes([shard_of_trigger(turn.stream.name)]) + entropy)
        if (await self._log.stream_head(Stream(workspace, run))).seq:
            return
        if _past(await self._last_said(turn), record.position):
            return
        self._refuse_the_unfit(record, len(content))
        by, via = turn.latest.stored_by, turn.latest.via
        await self._workspaces.require_makers(workspace, by, via)
        if before.person not in (None, by):
            via = before.person  # So `exclude_requester` bars both the workflow's author and who set it off.
        caller = Caller(
            workspace=workspace, principal=by, via=via, traceparent=tracing.new_traceparent(record.traceparent)
        )
        spans.send_instant(f"trigger {name}", caller.traceparent, record.traceparent)
        new = NewRun(target=name, input=digits.decode(content), metadata={"trigger": name, "event": record.id})
        cause = before.model_copy(update={"workflows": (*before.workflows, name)})
        place = await self._causes.place(turn.stream.name, before)
        await self._start(StartRun(run=run, caller=caller, new=new), cause, place, turn.lease)
        _OUTCOMES.labels("fired").inc()

    def _refuse_the_unfit(self, record: Record, size: int) -> None:
        if record.position <= self._log.epoch:
            detail = "Postgres was restored, and this event's run may be among what was lost."
            raise Refused(409, "restored", f"{detail} Start it by hand if need be.")
        if size > (limit := self._runtime.settings.max_body_bytes):
            detail = f"The event has {size} bytes, and an input may have {limit} (ROUNDEL_MAX_BODY_BYTES)."
            raise Refused(413, "event_too_large", detail)

    async def _last_said(self, turn: _TriggerPass) -> TriggerEvent | None:
        head = await self._log.stream_head(turn.stream)
        lasts = await self._log.read_each([(turn.stream.name, head.seq)]) if head.seq else []
        data = lasts[0].event().data if lasts else None
        return data if isinstance(data, TriggerEvent) else None

    async def _say_once(self, turn: _TriggerPass, data: TriggerEvent) -> None:
        head, last = await self._log.stream_head(turn.stream), await self._last_said(turn)
        if _past(last, int(data.position)) or (last and (last.TYPE, last.position) == (data.TYPE, data.position)):
            return
        events = [Event(data, actor=RUNTIME, time=now())]
        self._runtime.publisher.publish(await self._log.append(turn.stream, head, events, lease=turn.lease))
        _OUTCOMES.labels(data.TYPE.removeprefix("trigger.")).inc()
        if isinstance(data, TriggerFailed):
            logger.warning("trigger_failed", workspace=turn.stream.workspace, name=data.workflow, code=data.error.code)


def _matches(trigger: Trigger, cloudevent: bytes) -> bool:
    try:
        return not isinstance(trigger.node.when, dict) or holds(trigger.node.when, digits.decode(cloudevent))
    except TimeoutError:
        raise Refused(422, "condition_timed_out", "A $regex in `when` took too long. Simplify it.") from None


def _past(last: TriggerEvent | None, position: int) -> bool:
    """Events are taken in order, so all before the one last spoken of are settled."""
    return last is not None and position < int(last.position) + isinstance(last, TriggerFailed)
