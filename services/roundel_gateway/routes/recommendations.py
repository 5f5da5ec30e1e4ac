"""Recommended strategies and saved teams, both learnt from finished runs."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from roundel_contracts.recommendations import (
    LARGEST_TEAM,
    Domain,
    Naming,
    Priority,
    Recommendation,
    Rerun,
    SavedTeam,
    Signature,
)
from roundel_contracts.requests.composer import GetSavedTeam, Recommend, SearchSavedTeams, StoreSavedTeam
from roundel_contracts.views import Applied, NewRun, Page, RunView
from roundel_gateway.dependencies import AfterSeq, IdempotencyKey, Limit, Member, Viewer, ask, checked_id, reply
from roundel_gateway.routes.runs import created_response, submit_run

router = APIRouter(prefix="/v1", tags=["composer"])


@router.get("/recommendations", response_model=Page[Recommendation])
async def recommend_strategies(
    ctx: Viewer,
    task_type: Domain = "general",
    team_size: Annotated[int, Query(ge=1)] = 2,
    conditions: bool = False,
    nesting: bool = False,
    priority: Priority = "normal",
    agents: bool = True,
    limit: Annotated[int, Query(ge=1, le=100)] = 3,
) -> Response:
    """Recommend the strategies that did best in similar contexts, with reasons."""
    size = min(team_size, LARGEST_TEAM)
    signature = Signature(
        task_type=task_type, team_size=size, conditions=conditions, nesting=nesting, priority=priority, agents=agents
    )
    return reply(await ask(ctx, Recommend(workspace=ctx.workspace, signature=signature, limit=limit)))


@router.get("/saved-teams", response_model=Page[SavedTeam])
async def search_saved_teams(
    ctx: Viewer,
    query: Annotated[str, Query(max_length=1000, description="Words, or a task in words.")] = "",
    task_type: Domain | None = None,
    min_success_rate: Annotated[float, Query(ge=0, le=1)] = 0,
    limit: Limit = 100,
    after: AfterSeq = 0,
) -> Response:
    """Search the teams that have succeeded at least once, by best match and then by reliability."""
    search = SearchSavedTeams(
        workspace=ctx.workspace,
        query=query,
        task_type=task_type,
        min_success_rate=min_success_rate,
        limit=limit,
        after=after,
    )
    return reply(await ask(ctx, search))


@router.get("/saved-teams/{id}", response_model=SavedTeam)
async def get_saved_team(ctx: Viewer, id: str) -> Response:
    """Get a saved team, with its definitions."""
    return reply(await ask(ctx, GetSavedTeam(workspace=ctx.workspace, id=checked_id("saved_team", id))))


@router.post("/saved-teams/{id}/runs", status_code=201, response_model=RunView)
async def run_saved_team(ctx: Member, id: str, rerun: Rerun, idempotency_key: IdempotencyKey = None) -> Response:
    """Run a saved team as it was saved, even if its definitions have changed since. Current permissions apply."""
    saved = await ask(ctx, GetSavedTeam(workspace=ctx.workspace, id=checked_id("saved_team", id)))
    new = NewRun(input=rerun.input, budget=rerun.budget, **saved.to_run(rerun.metadata))
    return await created_response(ctx, await submit_run(ctx, new, idempotency_key))


@router.post("/saved-teams/{id}/store", response_model=Page[Applied])
async def store_saved_team(ctx: Member, id: str, naming: Naming) -> Response:
    """Store a saved team as a definition, with any that it names and the workspace lacks. 409 if the name is taken."""
    return reply(await ask(ctx, StoreSavedTeam(caller=ctx.caller, id=checked_id("saved_team", id), name=naming.name)))
