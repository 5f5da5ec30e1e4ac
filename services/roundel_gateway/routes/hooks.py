"""The webhook triggers of workflows."""

from typing import Annotated

from fastapi import APIRouter, Body, Request, Response

from roundel_contracts.base import Json
from roundel_contracts.definitions import trigger_of
from roundel_contracts.problems import Refused
from roundel_contracts.requests import GetDefinition
from roundel_contracts.views import NewRun, RunView
from roundel_gateway.dependencies import IdempotencyKey, Member, ask, checked_id
from roundel_gateway.hooks import payloads
from roundel_gateway.routes.runs import created_response, submit_run
from roundel_values.digits import decode

router = APIRouter(prefix="/v1/hooks", tags=["triggers"])


@router.post("/{name}", status_code=201, response_model=RunView)
async def call_hook(
    ctx: Member,
    request: Request,
    name: str,
    input: Annotated[Json, Body()] = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Start a workflow that has a webhook trigger, with the body as its input. Idempotency keys are per hook.

    A hook in `roundel.yaml` takes its provider's signature instead of an API key, and returns only an `id`.
    """
    stored = await ask(ctx, GetDefinition(workspace=ctx.workspace, name=checked_id("definition", name)))
    trigger = trigger_of(stored.definition)
    if trigger is None or trigger.started_by != "webhook":
        remedy = "Only a workflow whose trigger node says `trigger: webhook` has one. POST /v1/runs starts any."
        raise Refused(404, "hook_not_found", f"The {stored.kind} {name!r} has no webhook trigger. {remedy}")
    if stored.retired:
        detail = f"The webhook trigger of {name!r} was retired when its file went. Store the workflow again to use it."
        raise Refused(404, "hook_not_found", detail)
    input = input if input is None else decode(await request.body())  # With its digits, whatever its shape.
    delivery = payloads.id_in_headers(request.headers) or payloads.id_in_body(input)
    id = idempotency_key or (delivery and f"relayed\n{delivery}")  # No header holds a line break.
    key = id and f"{name}\n{id}"
    new = NewRun(target=name, input=input, metadata={"hook": name})
    return await created_response(ctx, await submit_run(ctx, new, key, any_body=not idempotency_key))
