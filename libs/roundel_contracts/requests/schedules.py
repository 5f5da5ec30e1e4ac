"""The commands and queries on schedules. Any orchestrator answers them."""

from roundel_contracts.access import Caller
from roundel_contracts.requests import Done, Request
from roundel_contracts.schedules import NewSchedule, Schedule, ScheduleChange
from roundel_contracts.views import Page


class CreateSchedule(Request[Schedule], name="orchestrator.create_schedule"):
    """Make a schedule, whose runs are started in the caller's name."""

    caller: Caller
    new: NewSchedule


class ChangeSchedule(Request[Schedule], name="orchestrator.change_schedule"):
    """Change, pause or resume a schedule."""

    caller: Caller
    name: str
    change: ScheduleChange
    given: tuple[str, ...]
    """The keys of `change` that the caller set."""


class DeleteSchedule(Request[Done], name="orchestrator.delete_schedule"):
    """End a schedule. Its runs go on."""

    caller: Caller
    name: str


class GetSchedule(Request[Schedule], name="orchestrator.get_schedule"):
    """One schedule."""

    workspace: str
    name: str


class ListSchedules(Request[Page[Schedule]], name="orchestrator.list_schedules"):
    """Schedules, by name."""

    workspace: str
    limit: int = 100
    after: str = ""
