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
from roundel_gateway.routes.parts import AfterName, AfterSeq, Limit, Member, Viewer, ask, named, reply
from roundel_gateway.visits import Visit

router = APIRouter(prefix="/v1", tags=["definitions"])

Document = Annotated[dict[str, Json], Body(description="An agent or a team, with the keys of its file.")]


@router.get("/definitions", response_model=Page[StoredDefinition])
async def list_definitions(visit: Viewer, limit: Limit = 100, after: AfterName = "") -> Response:
    """The latest version of each, by name."""
    return reply(await ask(visit, requests.ListDefinitions(workspace=visit.workspace, limit=limit, after=after)))


@router.put("/definitions", response_model=Page[Applied])
async def apply_definitions(visit: Member, body: DefinitionSet) -> Response:
    """Store several that may refer to each other: all of them, or none."""
    command = requests.ApplyDefinitions(caller=visit.caller, documents=body.definitions, project=body.project)
    return reply(await ask(visit, command))


@router.post("/definitions/validate", response_model=Validation)
async def validate_definition(visit: Viewer, document: Document) -> Response:
    """Check one as if to store it."""
    found = await ask(visit, requests.ValidateDefinitions(workspace=visit.workspace, documents=(document,)))
    return reply(Validation(valid=found.valid, errors=_of_the_one(found.errors)))


@router.get("/definitions/{name}", response_model=StoredDefinition)
async def get_definition(visit: Viewer, name: str) -> Response:
    """The latest version."""
    return reply(await ask(visit, requests.GetDefinition(workspace=visit.workspace, name=named("definition", name))))


@router.put("/definitions/{name}", response_model=StoredDefinition)
async def put_definition(visit: Member, name: str, document: Document) -> Response:
    """Store one. It gets a new version only if it has changed. Runs that have begun keep what they had."""
    if not document:
        raise invalid("invalid_definition", [Flaw.at((), f"The definition is empty. {WHAT_A_DEFINITION_HOLDS}")])
    if document.setdefault("name", name) != name:
        raise invalid("invalid_definition", [Flaw.at(("name",), "This is not the name in the path. Make them one.")])
    try:
        await ask(visit, requests.ApplyDefinitions(caller=visit.caller, documents=(document,)))
    except Refused as refused:
        raise (
            invalid(refused.code, _of_the_one(refused.problem.errors)) if refused.problem.errors else refused
        ) from None
    return await get_definition(visit, name)


@router.delete("/definitions/{name}", status_code=204)
async def delete_definition(visit: Member, name: str) -> None:
    """Delete one; 409 while another uses it. Its versions stay."""
    await ask(visit, requests.DeleteDefinition(caller=visit.caller, name=named("definition", name)))


@router.get("/definitions/{name}/versions", response_model=Page[StoredDefinition])
async def list_versions(visit: Viewer, name: str, limit: Limit = 100, after: AfterSeq = 0) -> Response:
    """Oldest first."""
    query = requests.ListVersions(workspace=visit.workspace, name=named("definition", name), limit=limit, after=after)
    return reply(await ask(visit, query))


@router.get("/built-in-definitions", response_model=Page[Definition])
async def list_built_in_definitions(visit: Viewer) -> Response:
    """Those that come with Roundel, by name. A stored definition of the same name takes the place of one."""
    return reply(await ask(visit, requests.ListBuiltInDefinitions()))


@router.get("/tools", response_model=Page[ToolSpec])
async def list_tools(visit: Viewer, limit: Limit = 1000, after: AfterName = "") -> Response:
    """The tools that the tools service offers, and those of the workspace's enabled plugins, by name."""
    by_name = await known_tools(visit)
    tools = [by_name[name] for name in sorted(by_name) if name > after]
    return reply(Page[ToolSpec](items=tuple(tools[:limit]), next=tools[limit - 1].name if len(tools) > limit else None))


async def known_tools(visit: Visit) -> dict[str, ToolSpec]:
    found = (await ask(visit, requests.ListTools())).items
    with suppress(NoResponders):
        found = (*(await visit.runtime.asker.ask(ListPluginTools(workspace=visit.workspace))).items, *found)
    return {tool.name: tool for tool in found}


def _of_the_one(flaws: Sequence[Flaw]) -> tuple[Flaw, ...]:
    """Without the `definitions[0]` that their places begin with."""
    return tuple(Flaw.at(flaw.path[2:], flaw.message) for flaw in flaws)
