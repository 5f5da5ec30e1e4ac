"""Handles the requests that create, change and delete schedules."""

from roundel_contracts.access import Caller
from roundel_contracts.events import Payload
from roundel_contracts.events.schedules import ScheduleCreated, ScheduleDeleted
from roundel_contracts.problems import Flaw, Refused
from roundel_contracts.records import Head
from roundel_contracts.requests import Done
from roundel_contracts.requests.schedules import ChangeSchedule, CreateSchedule, DeleteSchedule, GetSchedule
from roundel_contracts.schedules import OF_WORKFLOW, NewSchedule, Schedule
from roundel_contracts.views import NewRun
from roundel_core.error_messages import invalid, not_found, schedule_input_flaws
from roundel_formats import cron
from roundel_orchestrator.definitions.pins import DefinitionPinner, check_input
from roundel_orchestrator.limits.concurrency import queue_of
from roundel_orchestrator.triggers import ticks
from roundel_orchestrator.triggers.schedule_state import stream_of
from roundel_orchestrator.triggers.schedule_store import ScheduleStore
from roundel_service.clock import wall_time
from roundel_service.runtime import Runtime

MAX_SCHEDULES = 1000
"""The most schedules in one workspace. Each has its own stream, so concurrent requests can exceed this."""


class ScheduleCommands:
    def __init__(self, runtime: Runtime, schedule_store: ScheduleStore, pinner: DefinitionPinner) -> None:
        self._runtime = runtime
        self._schedule_store = schedule_store
        self._pinner = pinner

    async def create(self, command: CreateSchedule) -> Schedule:
        async with self._runtime.attachments.store_for_request(command.caller.workspace, command.new, "input") as new:
            return await self._create(command.caller, new)

    async def _create(self, caller: Caller, new: NewSchedule) -> Schedule:
        await self._check(caller.workspace, new)

        async def decide(head: Head) -> tuple[list[Payload], None]:
            names = await self._schedule_store.names(caller.workspace)
            if new.name in names:
                raise Refused(409, "schedule_exists", f"There is a schedule {new.name!r}. Change or delete it.")
            if sum(not name.startswith(OF_WORKFLOW) for name in names) >= MAX_SCHEDULES:
                raise Refused(409, "too_many_schedules", f"A workspace holds {MAX_SCHEDULES}. Delete some.")
            first = cron.Cron(new.cron, new.timezone).next(wall_time())
            assert first
            await self._runtime.attachments.retain(caller.workspace, _holder(caller.workspace, new.name), new.input)
            by, via = caller.principal, caller.via
            return [ScheduleCreated(name=new.name, schedule=new, created_by=by, via=via, next_tick=first)], None

        await self._runtime.transact(stream_of(caller.workspace, new.name), caller, decide)
        return await self._schedule_store.get(GetSchedule(workspace=caller.workspace, name=new.name))

    async def change(self, command: ChangeSchedule) -> Schedule:
        async with self._runtime.attachments.store_for_request(
            command.caller.workspace, command.change, "input"
        ) as change:
            return await self._change(command.model_copy(update={"change": change}))

    async def _change(self, command: ChangeSchedule) -> Schedule:
        caller, name, stream = command.caller, command.name, stream_of(command.caller.workspace, command.name)
        given = {key: getattr(command.change, key) for key in command.given}
        if given.pop("name", name) != name:
            raise invalid("invalid_schedule", [Flaw.at(("name",), "A schedule keeps its name. Make another.")])
        paused = given.pop("paused", None)

        async def decide(head: Head) -> tuple[list[Payload], None]:
            names = await self._schedule_store.names(caller.workspace)
            entry = await self._schedule_store.entry(stream) if name in names else None
            if not (entry and (made := entry.state.made)):
                raise not_found("schedule", name, names)
            new = made.schedule.model_copy(update=given)
            if new.to_bytes() != made.schedule.to_bytes():
                if name.startswith(OF_WORKFLOW):
                    detail = (
                        "This schedule is a workflow's cron trigger, so it can only be paused. Change the workflow."
                    )
                    raise Refused(409, "schedule_of_workflow", detail)
                await self._check(caller.workspace, new)
                await self._runtime.attachments.retain(caller.workspace, _holder(caller.workspace, name), new.input)
            return ticks.change(
                entry.state, new, entry.state.paused if paused is None else paused, caller, wall_time()
            ), None

        await self._runtime.transact(stream, caller, decide)
        return await self._schedule_store.get(GetSchedule(workspace=caller.workspace, name=name))

    async def delete(self, command: DeleteSchedule) -> Done:
        caller, name = command.caller, command.name

        async def decide(head: Head) -> tuple[list[Payload], Done]:
            if name not in (names := await self._schedule_store.names(caller.workspace)):
                raise not_found("schedule", name, names)
            if name.startswith(OF_WORKFLOW):
                detail = "This schedule is a workflow's cron trigger. Change or delete the workflow."
                raise Refused(409, "schedule_of_workflow", detail)
            return [ScheduleDeleted(name=name)], Done()

        done = await self._runtime.transact(stream_of(caller.workspace, name), caller, decide)
        await self._runtime.attachments.release(_holder(caller.workspace, name))
        return done

    async def _check(self, workspace: str, new: NewSchedule) -> None:
        """Refuse a schedule that could not start a run now."""
        if flaws := cron.flaws(new.cron, new.timezone, wall_time()) + schedule_input_flaws(new.input):
            raise invalid("invalid_schedule", flaws)
        run = NewRun(target=new.target, input=new.input, metadata=ticks.metadata_of(new.name, wall_time()))
        await check_input(workspace, start := await self._pinner.start_of(workspace, run))
        queue_of(start)


def _holder(workspace: str, name: str) -> str:
    """Name the holder of a schedule's input attachments. Its stream cannot be, since that outlives the schedule."""
    return f"input_of_{stream_of(workspace, name)}"
