"""Wires the gateway together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from starlette.types import ASGIApp

from roundel_bus import subjects
from roundel_contracts.events.workspace import KeyRevoked, MemberRemoved
from roundel_contracts.problems import Refused
from roundel_gateway.access import presence, run_tokens
from roundel_gateway.access.cors import with_cors
from roundel_gateway.access.key_revocation import RevocationWatcher
from roundel_gateway.access.quotas import Quotas
from roundel_gateway.access.store import AccessStore
from roundel_gateway.app import GatewayApp
from roundel_gateway.console.middleware import ConsoleMiddleware
from roundel_gateway.context import Gateway
from roundel_gateway.middleware import AuthMiddleware, RunIdMiddleware
from roundel_gateway.oidc.people import PersonDirectory
from roundel_gateway.oidc.sessions import PersonSessions
from roundel_gateway.protocols import run_starts
from roundel_gateway.signed_log.checkpoints import SIGN_SECONDS, CheckpointSigner
from roundel_gateway.streams.event_hub import EventHub
from roundel_gateway.streams.shared_reads import SharedReads
from roundel_gateway.webhooks.delivery import WebhookDispatcher
from roundel_service.erasures import forgetting
from roundel_service.periodic import periodically
from roundel_service.runtime import Runtime
from roundel_service.services import Service
from roundel_service.thread_histories import ThreadHistories


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[ASGIApp]:
    access, hub = AccessStore(runtime), EventHub(runtime.bus)
    webhooks = WebhookDispatcher(runtime, access)
    quotas, revocations = Quotas(runtime.settings, access), RevocationWatcher(access)
    histories, people = ThreadHistories(runtime.log), PersonDirectory(runtime)
    sessions = PersonSessions(runtime.database, people)
    gateway = Gateway(
        runtime, access, hub, histories, quotas, revocations, SharedReads(), CheckpointSigner(runtime), people, sessions
    )
    app = ConsoleMiddleware(
        gateway, with_cors(AuthMiddleware(gateway, RunIdMiddleware(GatewayApp())), runtime.settings.cors_origins)
    )

    async def delete_expired() -> None:
        await run_tokens.delete_expired(runtime)
        await sessions.delete_expired()
        await presence.delete_expired(runtime.database)
        await run_starts.delete_expired(runtime)

    await hub.start()
    for revocation in (KeyRevoked, MemberRemoved):
        await runtime.bus.listen(subjects.events(type=revocation.TYPE), revocations.on_message)
    with suppress(Refused):  # So that the first request finds them in force. The periodic jobs retry.
        await access.projection.catch_up()
        await quotas.refresh()
    access_jobs = (0, revocations.poll), (1, quotas.refresh), (60, delete_expired)
    webhook_jobs = (0.25, webhooks.poll), (runtime.settings.lease_seconds / 4, webhooks.renew)
    async with (
        periodically(*access_jobs, *webhook_jobs, (SIGN_SECONDS, gateway.checkpoints.catch_up)),
        forgetting(runtime, "gateway", partial(run_starts.erase_run, runtime)),
    ):
        yield app
    await webhooks.finish()


SERVICE = Service(
    "gateway",
    7420,
    3,
    Path(__file__).with_name("migrations"),
    serve,
    needs=("admin_key",),
    encrypted=("webhooks.endpoint",),
    projections={"keys": ("workspaces", "members", "keys")},
)
