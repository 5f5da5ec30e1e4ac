"""The commands that make and delete schedules."""

from roundel_contracts.events import Payload
from roundel_contracts.events.schedules import ScheduleCreated, ScheduleDeleted
from roundel_contracts.problems import Refused, invalid, not_found
from roundel_contracts.records import Head
from roundel_contracts.requests import Done
from roundel_contracts.requests.schedules import CreateSchedule, DeleteSchedule, GetSchedule
from roundel_contracts.schedules import OF_WORKFLOW, Schedule, input_flaws
from roundel_contracts.views import NewRun
from roundel_orchestrator.definitions.pins import DefinitionPinner, check_input
from roundel_orchestrator.triggers.schedule_state import stream_of
from roundel_orchestrator.triggers.schedule_store import ScheduleStore
from roundel_project import cron
from roundel_service.clock import wall_time
from roundel_service.runtime import Runtime

MAX_SCHEDULES = 1000
"""In one workspace. Each has a stream of its own, so requests that race can pass it by their number."""


class ScheduleCommands:
    def __init__(self, runtime: Runtime, schedule_store: ScheduleStore, pinner: DefinitionPinner) -> None:
        self._runtime = runtime
        self._schedule_store = schedule_store
        self._pinner = pinner

    async def create(self, command: CreateSchedule) -> Schedule:
        caller, new = command.caller, command.new
        flaws = cron.flaws(new.cron, new.timezone, wall_time()) + input_flaws(new.input)
        if flaws:
            raise invalid("invalid_schedule", flaws)
        # Refuses what could not start today.
        check_input(await self._pinner.start_of(caller.workspace, NewRun(target=new.target, input=new.input)))

        async def decide(head: Head) -> tuple[list[Payload], None]:
            names = await self._schedule_store.names(caller.workspace)
            if new.name in names:
                raise Refused(409, "schedule_exists", f"There is a schedule {new.name!r}. Delete it to replace it.")
            if sum(not name.startswith(OF_WORKFLOW) for name in names) >= MAX_SCHEDULES:
                raise Refused(409, "too_many_schedules", f"A workspace holds {MAX_SCHEDULES}. Delete some.")
            first = cron.Cron(new.cron, new.timezone).next(wall_time())
            assert first
            by, via = caller.principal, caller.via
            return [ScheduleCreated(name=new.name, schedule=new, created_by=by, via=via, next_tick=first)], None

        await self._runtime.transact(stream_of(caller.workspace, new.name), caller, decide)
        return await self._schedule_store.get(GetSchedule(workspace=caller.workspace, name=new.name))

    async def delete(self, command: DeleteSchedule) -> Done:
        caller, name = command.caller, command.name

        async def decide(head: Head) -> tuple[list[Payload], Done]:
            if name not in (names := await self._schedule_store.names(caller.workspace)):
                raise not_found("schedule", name, names)
            if name.startswith(OF_WORKFLOW):
                detail = "This schedule is a workflow's cron trigger. Change or delete the workflow."
                raise Refused(409, "schedule_of_workflow", detail)
            return [ScheduleDeleted(name=name)], Done()

        return await self._runtime.transact(stream_of(caller.workspace, name), caller, decide)
