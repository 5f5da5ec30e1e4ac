"""Schedules."""

from fastapi import APIRouter, Response

from roundel_contracts.problems import Refused
from roundel_contracts.requests.schedules import (
    ChangeSchedule,
    CreateSchedule,
    DeleteSchedule,
    GetSchedule,
    ListSchedules,
)
from roundel_contracts.schedules import OF_WORKFLOW, NewSchedule, Schedule, ScheduleChange
from roundel_contracts.views import Page
from roundel_gateway.access.idempotency import seed_for
from roundel_gateway.dependencies import AfterName, IdempotencyKey, Limit, Member, Viewer, ask, checked_id, reply

router = APIRouter(prefix="/v1/schedules", tags=["schedules"])


@router.post("", status_code=201, response_model=Schedule)
async def create_schedule(ctx: Member, new: NewSchedule, idempotency_key: IdempotencyKey = None) -> Response:
    """Create a schedule, which starts a run in the caller's name at each cron tick. 409 if the name is taken.

    For a day, a repeated `Idempotency-Key` returns the same schedule, if it is unchanged.
    """
    seed = await seed_for(ctx, new, idempotency_key)
    try:
        schedule = await ask(ctx, CreateSchedule(caller=ctx.caller, new=new))
    except Refused as refused:
        if not seed.is_repeat or refused.code != "schedule_exists":
            raise
        schedule = await ask(ctx, GetSchedule(workspace=ctx.workspace, name=new.name))
        asked = {**dict(new), "created_by": ctx.caller.principal, "paused": False}
        if any(getattr(schedule, key) != value for key, value in asked.items()):
            raise
    response = reply(schedule, 201)
    response.headers["Location"] = f"/v1/schedules/{new.name}"
    return response


@router.get("", response_model=Page[Schedule])
async def list_schedules(ctx: Viewer, limit: Limit = 100, after: AfterName = "") -> Response:
    """List schedules, by name."""
    return reply(await ask(ctx, ListSchedules(workspace=ctx.workspace, limit=limit, after=after)))


@router.get("/{name}", response_model=Schedule)
async def get_schedule(ctx: Viewer, name: str) -> Response:
    """Get a schedule, with its next tick, last tick and last run."""
    return reply(await ask(ctx, GetSchedule(workspace=ctx.workspace, name=_checked_id(name))))


@router.put("/{name}", response_model=Schedule)
async def change_schedule(ctx: Member, name: str, change: ScheduleChange) -> Response:
    """Change the given keys of a schedule, or pause or resume it.

    After a change, its runs start in the caller's name.
    """
    command = ChangeSchedule(caller=ctx.caller, name=_checked_id(name), change=change, given=change.given)
    return reply(await ask(ctx, command))


@router.delete("/{name}", status_code=204)
async def delete_schedule(ctx: Member, name: str) -> None:
    """Delete a schedule. The runs that it started continue."""
    await ask(ctx, DeleteSchedule(caller=ctx.caller, name=_checked_id(name)))


def _checked_id(name: str) -> str:
    checked_id("schedule", name.removeprefix(OF_WORKFLOW))
    return name
