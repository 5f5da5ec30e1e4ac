"""Wires the gateway together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from starlette.types import ASGIApp

from roundel_bus import subjects
from roundel_contracts.events.workspace import KeyRevoked, MemberRemoved
from roundel_contracts.problems import Refused
from roundel_gateway.access import presence, tokens
from roundel_gateway.access.dismissals import Dismissals
from roundel_gateway.access.keyring import Keyring
from roundel_gateway.access.origins import with_cors
from roundel_gateway.access.quotas import Quotas
from roundel_gateway.api import Api
from roundel_gateway.console.layer import Console
from roundel_gateway.door import Door
from roundel_gateway.oidc.people import People
from roundel_gateway.oidc.sessions import PersonSessions
from roundel_gateway.protocols import starts
from roundel_gateway.short_ids import ShortIds
from roundel_gateway.signing.checkpoints import SIGN_SECONDS, Checkpoints
from roundel_gateway.streams.sharing import SharedReads
from roundel_gateway.streams.watching import Watcher
from roundel_gateway.visits import Gateway
from roundel_gateway.webhooks.sending import Senders
from roundel_service.erasures import forgetting
from roundel_service.periodic import periodically
from roundel_service.runtime import Runtime
from roundel_service.services import Service
from roundel_service.thread_histories import ThreadHistories


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[ASGIApp]:
    keyring, watcher, senders = Keyring(runtime), Watcher(runtime.bus), Senders(runtime)
    quotas, dismissals = Quotas(runtime.settings, keyring), Dismissals(keyring)
    histories, people = ThreadHistories(runtime.log), People(runtime)
    sessions = PersonSessions(runtime.database, people)
    gateway = Gateway(
        runtime, keyring, watcher, histories, quotas, dismissals, SharedReads(), Checkpoints(runtime), people, sessions
    )
    app = Console(gateway, with_cors(Door(gateway, ShortIds(Api())), runtime.settings.cors_origins))

    async def drop_what_expired() -> None:
        await tokens.drop_old(runtime)
        await sessions.drop_old()
        await presence.drop_old(runtime.database)
        await starts.drop_old(runtime)

    await watcher.start()
    for revocation in (KeyRevoked, MemberRemoved):
        await runtime.bus.listen(subjects.events(type=revocation.TYPE), dismissals.hear)
    with suppress(Refused):  # So that the first request finds them in force. The chores try again.
        await keyring.projection.catch_up()
        await quotas.refresh()
    of_access = (0, dismissals.round), (1, quotas.refresh), (60, drop_what_expired)
    of_webhooks = (0.25, senders.round), (runtime.settings.lease_seconds / 4, senders.renew)
    async with (
        periodically(*of_access, *of_webhooks, (SIGN_SECONDS, gateway.checkpoints.catch_up)),
        forgetting(runtime, "gateway", partial(starts.forget, runtime)),
    ):
        yield app
    await senders.finish()


SERVICE = Service(
    "gateway",
    7420,
    3,
    Path(__file__).with_name("migrations"),
    serve,
    needs=("admin_key",),
    projections={"keys": ("workspaces", "members", "keys")},
)
