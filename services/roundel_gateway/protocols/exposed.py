"""The definitions and tools that `expose` lists, as the caller's workspace has them."""

from contextlib import suppress
from datetime import UTC, datetime

from roundel_contracts.access import RUNTIME
from roundel_contracts.base import Json
from roundel_contracts.definitions import Agent, Team, code_of
from roundel_contracts.problems import Refused
from roundel_contracts.requests import GetDefinition
from roundel_contracts.views import StoredDefinition
from roundel_core.expressions.schemas import schema_errors
from roundel_gateway.context import RequestContext
from roundel_gateway.dependencies import ask
from roundel_project.built_in import built_in_definitions, real_models
from roundel_values.json_values import BadValue, parse


def not_exposed(name: str) -> Refused:
    """The 404 for a definition that is unlisted or missing. It does not reveal which."""
    detail = f"No definition {name[:100]!r} is exposed in this workspace. Store it, and list it in `expose`."
    return Refused(404, "not_exposed", detail)


async def definition(ctx: RequestContext, name: str) -> StoredDefinition:
    if name not in ctx.runtime.configuration.expose.definitions or not (stored := await _stored(ctx, name)):
        raise not_exposed(name)
    return stored


async def definitions(ctx: RequestContext) -> list[StoredDefinition]:
    names = dict.fromkeys(ctx.runtime.configuration.expose.definitions)
    return [stored for name in names if (stored := await _stored(ctx, name))]


async def _stored(ctx: RequestContext, name: str) -> StoredDefinition | None:
    """The workspace's definition of this name, or else the built-in one, as a run would find it."""
    try:
        return await ask(ctx, GetDefinition(workspace=ctx.workspace, name=name))
    except Refused as refused:
        if refused.status != 404:
            raise
    with_models = "default" in real_models(ctx.runtime.configuration.models)
    if not (ours := built_in_definitions(with_models=with_models).get(name)):
        return None
    always = datetime.fromtimestamp(0, UTC)
    return StoredDefinition(name=name, kind=ours.kind, version=0, definition=ours, stored_at=always, stored_by=RUNTIME)


def output_schema(target: Agent | Team) -> dict[str, Json] | None:
    if isinstance(target, Agent):
        return target.output_schema
    return code.output_schema if (code := code_of(target)) else None


def input_from(ctx: RequestContext, target: Agent | Team, content: Json) -> Json:
    """Convert a message's content to a run's input. Text is parsed as JSON if the target takes structured input."""
    if not isinstance(content, str):
        return content
    if target.input_schema:
        takes_a_value = bool(schema_errors(content, target.input_schema))
    else:
        takes_a_value = target.kind != "agent" and content.lstrip().startswith(("{", "["))
    with suppress(BadValue):
        return parse(content, ctx.runtime.settings.max_depth) if takes_a_value else content
    return content
