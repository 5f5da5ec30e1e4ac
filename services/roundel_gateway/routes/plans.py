"""The composer's plans."""

from hashlib import sha256
from secrets import token_hex

from fastapi import APIRouter, Response

from roundel_contracts.plans import COMPOSING_SECONDS, Acceptance, NewPlan, Plan, PlanEdit, PlanStatus
from roundel_contracts.requests.composer import AcceptPlan, ComposePlan, EditPlan, GetPlan, ListPlans, RejectPlan
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_gateway.dependencies import (
    NO_LISTENER_SECONDS,
    After,
    IdempotencyKey,
    Limit,
    Member,
    Viewer,
    ask,
    checked_id,
    reply,
)

router = APIRouter(prefix="/v1/plans", tags=["composer"])


@router.post("", status_code=201, response_model=Plan)
async def create_plan(ctx: Member, new: NewPlan, idempotency_key: IdempotencyKey = None) -> Response:
    """Compose a team for a task. It runs only with `start`, and then only if it needs no person.

    422 `model_needed` if nothing here can do the task. A repeated `Idempotency-Key` gives the same plan.
    """
    id = "plan_" + sha256(f"{ctx.workspace} {idempotency_key or token_hex()}".encode()).hexdigest()[:24]
    command = ComposePlan(caller=ctx.caller, id=id, new=new)
    plan = await ctx.runtime.asker.ask(command, timeout=COMPOSING_SECONDS + 20, patience=NO_LISTENER_SECONDS)
    response = reply(plan, 201)
    response.headers["Location"] = f"/v1/plans/{id}"
    return response


@router.get("", response_model=Page[Plan])
async def list_plans(ctx: Viewer, status: PlanStatus | None = None, limit: Limit = 100, after: After = 0) -> Response:
    """List plans, newest first."""
    return reply(await ask(ctx, ListPlans(workspace=ctx.workspace, status=status, limit=limit, after=after)))


@router.get("/{id}", response_model=Plan)
async def get_plan(ctx: Viewer, id: str) -> Response:
    """Get a plan, with its run once it has one."""
    return reply(await ask(ctx, GetPlan(workspace=ctx.workspace, id=_checked_id(id))))


@router.put("/{id}", response_model=Plan)
async def edit_plan(ctx: Member, id: str, edit: PlanEdit) -> Response:
    """Validate and replace a plan's team, without running it. Returns 409 once the plan is decided."""
    return reply(await ask(ctx, EditPlan(caller=ctx.caller, id=_checked_id(id), edit=edit)))


@router.post("/{id}/accept", response_model=Plan)
async def accept_plan(ctx: Member, id: str, acceptance: Acceptance | None = None) -> Response:
    """Accept a plan and start its run. A repeat returns the same run. 409 if it was rejected or `digest` is stale."""
    digest = acceptance.digest if acceptance else None
    return reply(await ask(ctx, AcceptPlan(caller=ctx.caller, id=_checked_id(id), digest=digest)))


@router.post("/{id}/reject", response_model=Plan)
async def reject_plan(ctx: Member, id: str) -> Response:
    """Reject a plan, so that it never runs. Returns 409 once it is decided."""
    return reply(await ask(ctx, RejectPlan(caller=ctx.caller, id=_checked_id(id))))


def _checked_id(id: str) -> str:
    if not id.startswith("plan_"):
        raise not_found("plan", id)
    return checked_id("plan", id)
