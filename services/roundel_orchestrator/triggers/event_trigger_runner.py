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
from roundel_orchestrator.limits.workspaces import AuthorCheck
from roundel_orchestrator.runs.shards import ShardLeases
from roundel_orchestrator.triggers.causes import CauseChains
from roundel_orchestrator.triggers.schedule_runner import INFRASTRUCTURE_ERRORS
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

_MAX_CONCURRENT = 4
_PAGE_EVENTS = 100
_PAUSE_SECONDS = 0.25

_OUTCOMES = Counter("roundel_trigger_events", "What became of the events that triggers matched here", ["type"])

logger = structlog.get_logger()


class _TriggerScan(NamedTuple):
    """One pass over a trigger's new events. It holds one lease throughout, so no run is started twice."""

    stream: Stream
    lease: Lease
    trigger: Trigger
    latest: Trigger
    """The workflow's latest version, which is the one that runs. Its author starts the runs."""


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
        self._authors = AuthorCheck(runtime)
        self._causes = CauseChains(runtime.log)
        self._behind = False

    async def round(self) -> None:
        """Process a page of events for each trigger. With none it reads nothing: `ScheduleRunner` finds the first."""
        await self._runtime.started.wait()
        await asyncio.sleep(0 if self._behind else _PAUSE_SECONDS)
        self._behind, database = False, self._runtime.database
        if not await database.value(SQL["any_event_trigger"], list(self._shards.held)):
            return
        head = await self._log.head()
        await self._triggers.catch_up()
        rows = iter(await database.rows(SQL["event_triggers_behind"], list(self._shards.held), head))

        async def worker() -> None:
            for row in rows:
                try:
                    await self._process(row)
                except (StreamConflict, LeaseLost, SeriesPositionTaken, Unavailable):
                    continue  # The next round retries.
                except Exception:
                    logger.exception("trigger_broken", stream=row["stream"])

        await asyncio.gather(*(worker() for _ in range(_MAX_CONCURRENT)))

    async def behind(self) -> list[str]:
        """Return the triggers that still have an event of their type to process."""
        head, found = await self._log.head(), []
        await self._triggers.catch_up()
        for row in await self._runtime.database.rows(SQL["event_triggers_behind"], list(self._shards.held), head):
            types = [Trigger.from_bytes(decrypt(row["trigger"])).node.event or ""]
            unread = self._log.read_log(row["reached"], row["until"], limit=1, types=types, workspace=row["workspace"])
            if (await unread)[0]:
                found.append(row["stream"])
        return found

    async def _process(self, row: Row) -> None:
        stream, reached = Stream(row["workspace"], row["stream"]), row["reached"]
        lease = self._shards.lease(shard_of_trigger(stream.name))
        scan = _TriggerScan(
            stream, lease, Trigger.from_bytes(decrypt(row["trigger"])), Trigger.from_bytes(decrypt(row["latest"]))
        )
        assert scan.trigger.node.event
        records, more = await self._log.read_log(
            reached, row["until"], limit=_PAGE_EVENTS, types=[scan.trigger.node.event], workspace=stream.workspace
        )
        for record in await notifiable(self._runtime.database, records):
            if record.payload is not None and starts_runs(record.type) and not await self._handle_event(scan, record):
                break
            reached = record.position
        else:
            reached = records[-1].position if more else row["until"]
            self._behind |= more
        await self._runtime.database.rows(SQL["advance_event_trigger"], stream.name, row["since"], reached)

    async def _handle_event(self, scan: _TriggerScan, record: Record) -> bool:
        """Start an event's run or report why not. Return False if the event must be retried."""
        try:
            await self._start_run(scan, record)
        except Refused as refused:
            if refused.code in INFRASTRUCTURE_ERRORS:
                raise
            error = Failure(code=refused.code, message=refused.problem.detail, retryable=refused.status in (429, 503))
        except (StreamConflict, LeaseLost, SeriesPositionTaken):
            raise
        except Exception as fault:
            logger.exception("trigger_broken", stream=scan.stream.name, position=record.position)
            message = f"Roundel could not start this run ({type(fault).__name__}). See the orchestrator's log."
            error = Failure(code="internal_error", message=message)
        else:
            return True
        kind = TriggerDelayed if error.retryable else TriggerFailed
        await self._report_once(scan, kind(workflow=scan.trigger.workflow, position=str(record.position), error=error))
        return not error.retryable

    async def _start_run(self, scan: _TriggerScan, record: Record) -> None:
        """Start the event's run, unless the event does not match, has a run already, or was given up."""
        name, workspace, content = scan.trigger.workflow, scan.stream.workspace, record.cloudevent()
        if not _matches(scan.trigger, content):
            return
        before = await self._causes.of(record)
        if name in before.workflows:
            return
        entropy = sha256(f"{scan.stream.name} {record.id}".encode()).digest()
        run = run_id(bytes([shard_of_trigger(scan.stream.name)]) + entropy)
        if (await self._log.stream_head(Stream(workspace, run))).seq:
            return
        if _is_handled(await self._last_report(scan), record.position):
            return
        self._check_event(record, len(content))
        by, via = scan.latest.stored_by, scan.latest.via
        await self._authors.require_author(workspace, by, via)
        if before.person not in (None, by):
            via = before.person  # So `exclude_requester` bars both the workflow's author and who set it off.
        caller = Caller(
            workspace=workspace, principal=by, via=via, traceparent=tracing.new_traceparent(record.traceparent)
        )
        spans.send_instant(f"trigger {name}", caller.traceparent, record.traceparent)
        new = NewRun(target=name, input=digits.decode(content), metadata={"trigger": name, "event": record.id})
        cause = before.model_copy(update={"workflows": (*before.workflows, name)})
        place = await self._causes.place(scan.stream.name, before)
        await self._start(StartRun(run=run, caller=caller, new=new), cause, place, scan.lease)
        _OUTCOMES.labels("fired").inc()

    def _check_event(self, record: Record, size: int) -> None:
        if record.position <= self._log.epoch:
            detail = "Postgres was restored, and this event's run may be among what was lost."
            raise Refused(409, "restored", f"{detail} Start it by hand if need be.")
        if size > (limit := self._runtime.settings.max_body_bytes):
            detail = f"The event has {size} bytes, and an input may have {limit} (ROUNDEL_MAX_BODY_BYTES)."
            raise Refused(413, "event_too_large", detail)

    async def _last_report(self, scan: _TriggerScan) -> TriggerEvent | None:
        head = await self._log.stream_head(scan.stream)
        lasts = await self._log.read_each([(scan.stream.name, head.seq)]) if head.seq else []
        data = lasts[0].event().data if lasts else None
        return data if isinstance(data, TriggerEvent) else None

    async def _report_once(self, scan: _TriggerScan, data: TriggerEvent) -> None:
        head, last = await self._log.stream_head(scan.stream), await self._last_report(scan)
        if _is_handled(last, int(data.position)) or (last and (last.TYPE, last.position) == (data.TYPE, data.position)):
            return
        events = [Event(data, actor=RUNTIME, time=now())]
        self._runtime.publisher.publish(await self._log.append(scan.stream, head, events, lease=scan.lease))
        _OUTCOMES.labels(data.TYPE.removeprefix("trigger.")).inc()
        if isinstance(data, TriggerFailed):
            logger.warning("trigger_failed", workspace=scan.stream.workspace, name=data.workflow, code=data.error.code)


def _matches(trigger: Trigger, cloudevent: bytes) -> bool:
    try:
        return not isinstance(trigger.node.when, dict) or holds(trigger.node.when, digits.decode(cloudevent))
    except TimeoutError:
        raise Refused(422, "condition_timed_out", "A $regex in `when` took too long. Simplify it.") from None


def _is_handled(last: TriggerEvent | None, position: int) -> bool:
    """Whether the event at `position` is done with. Events go in order, so all before the last reported one are."""
    return last is not None and position < int(last.position) + isinstance(last, TriggerFailed)
