"""Templates: the agents that the composer makes teams of."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from roundel_contracts.definitions import Agent, model_of
from roundel_contracts.models import Tier
from roundel_contracts.problems import Flaw, Refused
from roundel_contracts.requests.composer import GetTemplate, ListTemplates
from roundel_contracts.templates import Template
from roundel_contracts.views import Page
from roundel_core.error_messages import invalid
from roundel_gateway.dependencies import AfterName, Limit, Member, Viewer, ask, checked_id, reply
from roundel_gateway.routes.definitions import Document, delete_definition, put_definition

router = APIRouter(prefix="/v1/templates", tags=["composer"])


@router.get("", response_model=Page[Template])
async def list_templates(
    ctx: Viewer,
    capability: Annotated[str | None, Query(max_length=200)] = None,
    tier: Tier | None = None,
    limit: Limit = 100,
    after: AfterName = "",
) -> Response:
    """List the built-in templates and the workspace's own, by name."""
    query = ListTemplates(workspace=ctx.workspace, capability=capability, tier=tier, limit=limit, after=after)
    return reply(await ask(ctx, query))


@router.get("/{name}", response_model=Template)
async def get_template(ctx: Viewer, name: str) -> Response:
    """Get a template, with its whole definition."""
    return reply(await ask(ctx, GetTemplate(workspace=ctx.workspace, name=checked_id("template", name))))


@router.put("/{name}", response_model=Template)
async def register_template(ctx: Member, name: str, document: Document) -> Response:
    """Store an agent that has `capabilities` as a definition. It overrides a built-in template of that name."""
    capabilities = document.get("capabilities")
    if model_of(document) is not Agent or not (
        capabilities.strip(", ") if isinstance(capabilities, str) else capabilities
    ):
        flaw = Flaw.at(("capabilities",), "A template is an agent that says what it is good for. List that here.")
        raise invalid("invalid_definition", [flaw])
    await put_definition(ctx, name, document)
    return await get_template(ctx, name)


@router.delete("/{name}", status_code=204)
async def remove_template(ctx: Member, name: str) -> None:
    """Delete your own template, which restores any built-in one that it overrode. 409 while a team uses it."""
    if (await ask(ctx, GetTemplate(workspace=ctx.workspace, name=checked_id("template", name)))).built_in:
        raise Refused(409, "template_built_in", f"{name} is built in. To replace it, register one of that name.")
    await delete_definition(ctx, name)
