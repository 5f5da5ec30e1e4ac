"""Handles the `hooks` of `roundel.yaml`. A valid signature lets a delivery start one run or send one signal."""

import os
from hashlib import sha256

from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response

from roundel_contracts.access import Caller
from roundel_contracts.base import Contract, Json
from roundel_contracts.hooks import HOOK_FACTS, Hook
from roundel_contracts.problems import Refused
from roundel_contracts.requests.signals import SendSignal
from roundel_contracts.signals import NewSignal
from roundel_contracts.views import NewRun
from roundel_core.error_messages import explain, invalid
from roundel_core.expressions.conditions import holds
from roundel_core.expressions.references import BadReference, fill
from roundel_gateway.context import Gateway, RequestContext
from roundel_gateway.dependencies import ask
from roundel_gateway.hooks import payloads, signatures
from roundel_gateway.routes.runs import submit_run
from roundel_service import tracing
from roundel_service.clock import wall_time
from roundel_values.json_values import as_text


async def admit(gateway: Gateway, name: str, hook: Hook, headers: Headers, body: bytes) -> RequestContext:
    if not (secret := os.environ.get(hook.secret, "").strip()):
        raise Refused(503, "hook_not_ready", f"The hook's secret, {hook.secret}, is not set for the gateway.")
    signatures.verify(hook, secret, headers, body, wall_time())
    await gateway.access.require_workspace(hook.workspace)
    tracing.set_context(traceparent := tracing.new_traceparent(headers.get("traceparent")))
    caller = Caller(workspace=hook.workspace, principal=f"hook:{name}", role="member", traceparent=traceparent)
    return RequestContext(gateway, caller, None)


async def deliver(ctx: RequestContext, name: str, hook: Hook, headers: Headers, raw: bytes, body: Json) -> Response:
    """Act on a verified delivery, and return only the run's or signal's id.

    Slack treats any status but 200 as failure.
    """
    if hook.verify == "slack" and isinstance(body, dict) and body.get("type") == "url_verification":
        return JSONResponse({"challenge": as_text(body.get("challenge"))})
    facts = {"body": body, "headers": dict(headers)}
    try:
        id = await _act(ctx, name, hook, facts, raw) if holds(hook.when, facts) else None
    except BadReference as error:
        raise Refused(422, "bad_reference", f"{error} Narrow the hook's `when` to what it can take.") from None
    except ValidationError as error:
        raise invalid("invalid_request", explain(error.errors(), None)) from None
    except TimeoutError:
        raise Refused(422, "condition_timed_out", "A $regex in `when` took too long. Simplify it.") from None
    except Refused as refused:
        if refused.code == "definition_not_found":  # That refusal lists the workspace's definitions.
            raise Refused(503, "hook_not_ready", f"The hook starts {hook.start}, which is not stored.") from None
        if refused.code != "run_erased":  # That was delivered long ago, and the provider need not try again.
            raise
        id = None
    return JSONResponse({"id": id}, 201 if id and hook.verify != "slack" else 200)


async def _act(ctx: RequestContext, name: str, hook: Hook, facts: dict[str, Json], raw: bytes) -> str:
    """Redact the body, then start or signal. Redaction goes by field name, which a filled reference no longer has."""
    async with ctx.runtime.redactor.redact_request(ctx.workspace, _Facts(data=facts)) as redacted:
        return await _start_or_signal(ctx, name, hook, facts, raw, redacted.data)


class _Facts(Contract):
    data: dict[str, Json]


async def _start_or_signal(
    ctx: RequestContext, name: str, hook: Hook, facts: dict[str, Json], raw: bytes, redacted: dict[str, Json]
) -> str:
    def filled(template: Json) -> Json:
        return fill(template, redacted, HOOK_FACTS)

    key = f"{name}\nsigned\n{_id_of(hook, facts, raw)}"  # No header holds a line break, so no caller has this key.
    if hook.signal:
        signal = NewSignal(name=hook.signal, key=filled(hook.key), data=filled(hook.input))
        return (await ask(ctx, SendSignal(caller=ctx.caller, new=signal, idempotency_key=key, any_body=True))).id
    thread = hook.thread and as_text(_not_null(fill(hook.thread, facts, HOOK_FACTS), "thread"))
    metadata = filled(hook.metadata) | {"hook": name}
    new = NewRun(target=hook.start, input=filled(hook.input), metadata=metadata, thread=thread)
    return (await submit_run(ctx, new, key, any_body=True)).run


def _id_of(hook: Hook, facts: dict[str, Json], raw: bytes) -> str:
    """The id to deduplicate a delivery by. It comes only from signed data, so a replay cannot pass for a new one."""
    if hook.id:
        return as_text(_not_null(fill(hook.id, facts, HOOK_FACTS), "id"))
    headers = facts["headers"]
    signed = hook.verify == "standard-webhooks" and (headers.get("webhook-id") or headers.get("svix-id"))
    return signed or payloads.id_in_body(facts["body"]) or sha256(raw).hexdigest()


def _not_null(value: Json, key: str) -> Json:
    if value is None or value == "":
        raise BadReference(f"The hook's `{key}` comes out empty.")
    return value
