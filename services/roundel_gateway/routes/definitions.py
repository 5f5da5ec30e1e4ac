"""Agents and teams, and the catalogues of what they can use."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Body, Response

from roundel_bus.requester import NoResponders
from roundel_contracts import requests
from roundel_contracts.base import Json
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Definition
from roundel_contracts.problems import Flaw, Refused
from roundel_contracts.requests.plugins import ListPluginTools
from roundel_contracts.views import WHAT_A_DEFINITION_HOLDS, Applied, DefinitionSet, Page, StoredDefinition, Validation
from roundel_core.error_messages import invalid
from roundel_gateway.context import RequestContext
from roundel_gateway.dependencies import AfterName, AfterSeq, Limit, Member, Viewer, ask, checked_id, reply

router = APIRouter(prefix="/v1", tags=["definitions"])

Document = Annotated[dict[str, Json], Body(description="An agent or a team, with the keys of its file.")]


@router.get("/definitions", response_model=Page[StoredDefinition])
async def list_definitions(ctx: Viewer, limit: Limit = 100, after: AfterName = "") -> Response:
    """List the latest version of each definition, by name."""
    return reply(await ask(ctx, requests.ListDefinitions(workspace=ctx.workspace, limit=limit, after=after)))


@router.put("/definitions", response_model=Page[Applied])
async def apply_definitions(ctx: Member, body: DefinitionSet) -> Response:
    """Store several definitions, which may refer to each other, atomically."""
    command = requests.ApplyDefinitions(caller=ctx.caller, documents=body.definitions, project=body.project)
    return reply(await ask(ctx, command))


@router.post("/definitions/validate", response_model=Validation)
async def validate_definition(ctx: Viewer, document: Document) -> Response:
    """Validate a definition without storing it."""
    found = await ask(ctx, requests.ValidateDefinitions(workspace=ctx.workspace, documents=(document,)))
    return reply(Validation(valid=found.valid, errors=_without_list_prefix(found.errors)))


@router.get("/definitions/{name}", response_model=StoredDefinition)
async def get_definition(ctx: Viewer, name: str) -> Response:
    """Get a definition's latest version."""
    return reply(await ask(ctx, requests.GetDefinition(workspace=ctx.workspace, name=checked_id("definition", name))))


@router.put("/definitions/{name}", response_model=StoredDefinition)
async def put_definition(ctx: Member, name: str, document: Document) -> Response:
    """Store a definition. It gets a new version only if it changed. Runs that have started keep their version."""
    if not document:
        raise invalid("invalid_definition", [Flaw.at((), f"The definition is empty. {WHAT_A_DEFINITION_HOLDS}")])
    if document.setdefault("name", name) != name:
        raise invalid("invalid_definition", [Flaw.at(("name",), "This is not the name in the path. Make them one.")])
    try:
        await ask(ctx, requests.ApplyDefinitions(caller=ctx.caller, documents=(document,)))
    except Refused as refused:
        raise (
            invalid(refused.code, _without_list_prefix(refused.problem.errors)) if refused.problem.errors else refused
        ) from None
    return await get_definition(ctx, name)


@router.delete("/definitions/{name}", status_code=204)
async def delete_definition(ctx: Member, name: str) -> None:
    """Delete a definition, but keep its versions. Returns 409 while another uses it."""
    await ask(ctx, requests.DeleteDefinition(caller=ctx.caller, name=checked_id("definition", name)))


@router.get("/definitions/{name}/versions", response_model=Page[StoredDefinition])
async def list_versions(ctx: Viewer, name: str, limit: Limit = 100, after: AfterSeq = 0) -> Response:
    """List a definition's versions, oldest first."""
    query = requests.ListVersions(
        workspace=ctx.workspace, name=checked_id("definition", name), limit=limit, after=after
    )
    return reply(await ask(ctx, query))


@router.get("/built-in-definitions", response_model=Page[Definition])
async def list_built_in_definitions(ctx: Viewer) -> Response:
    """List the definitions that come with Roundel, by name. A stored definition of the same name overrides one."""
    return reply(await ask(ctx, requests.ListBuiltInDefinitions()))


@router.get("/tools", response_model=Page[ToolSpec])
async def list_tools(ctx: Viewer, limit: Limit = 1000, after: AfterName = "") -> Response:
    """List the tools of the tools service and of the workspace's enabled plugins, by name."""
    by_name = await known_tools(ctx)
    tools = [by_name[name] for name in sorted(by_name) if name > after]
    return reply(Page[ToolSpec](items=tuple(tools[:limit]), next=tools[limit - 1].name if len(tools) > limit else None))


async def known_tools(ctx: RequestContext) -> dict[str, ToolSpec]:
    found = (await ask(ctx, requests.ListTools())).items
    with suppress(NoResponders):
        found = (*(await ctx.runtime.asker.ask(ListPluginTools(workspace=ctx.workspace))).items, *found)
    return {tool.name: tool for tool in found}


def _without_list_prefix(flaws: Sequence[Flaw]) -> tuple[Flaw, ...]:
    """Strip `definitions[0]` from the paths of validation errors."""
    return tuple(Flaw.at(flaw.path[2:], flaw.message) for flaw in flaws)
