"""What a service is given: settings, the project, the log and the bus. Services in one process share one."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

import structlog

from roundel_bus.connection import Connection
from roundel_bus.credentials import Credentials
from roundel_bus.publisher import Publisher
from roundel_bus.responder import Handlers, Responder
from roundel_bus.streams import Streams
from roundel_contracts.access import Caller
from roundel_contracts.configuration import PROVIDER_KEY_VARIABLES, Configuration
from roundel_contracts.events import Event, Payload
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.records import Head
from roundel_project.definitions import WorkflowListing
from roundel_project.mcp_servers import written_secrets
from roundel_service.attachments import Attachments
from roundel_service.clock import TimerSource, now
from roundel_service.periodic import periodically
from roundel_service.redaction import RedactingAsker, Redactor
from roundel_service.settings import BadSettings, Settings
from roundel_service.spans import BusTracer
from roundel_store import encryption, encryption_keys
from roundel_store.appender import StreamConflict, StreamKey
from roundel_store.database import Database
from roundel_store.encryption import MissingKey
from roundel_store.large_messages import LargeMessages
from roundel_store.log import Log, Stream
from roundel_store.migrator import migrate
from roundel_values.scrubber import Scrubber

T = TypeVar("T")

_MAX_CONFLICTS = 50
_TRACER = BusTracer()

logger = structlog.get_logger()


def nats_credentials(settings: Settings) -> Credentials:
    return Credentials(
        settings.nats_ca_file, settings.nats_cert_file, settings.nats_key_file, settings.nats_credentials_file
    )


class Runtime:
    """The settings, configuration and connections that all services in one process share."""

    def __init__(self, settings: Settings, configuration: Configuration) -> None:
        assert settings.database_url and settings.nats_url
        self.settings = settings
        self.configuration = configuration
        self.on_reload: list[Callable[[], Awaitable[None]]] = []
        self.timer_sources: list[TimerSource] = []
        self.tools_changed = asyncio.Event()
        """Set when an MCP server's tools appear or change, for `roundel dev` to try its definitions again."""
        self.started = asyncio.Event()
        """Set once the process is ready. Triggers wait for it, so `roundel dev` can first retire those with no file."""
        self.draining = asyncio.Event()
        self.faults: dict[str, str] = {}
        """The reason why each service cannot work now, by its name. The process is not ready while there is any."""
        self.workflows = WorkflowListing()
        """The Python workflows that the tools service has found, for `roundel dev` to store."""
        self._removed_secrets: list[str] = []
        self.database = Database(
            settings.database_url.get_secret_value(),
            connections=settings.database_connections,
            statement_cache=settings.database_statement_cache,
        )
        encryption.use(settings.keys_for_encryption())
        self.log = Log(self.database)
        self.attachments = Attachments(self.database)
        self._parcels = LargeMessages(self.database)
        self.bus = Connection(settings.nats_url.get_secret_value(), self._parcels, nats_credentials(settings))
        self.streams = Streams(
            self.bus, settings.nats_replicas, settings.nats_retention_seconds, settings.nats_retention_bytes
        )
        self.publisher = Publisher(self.bus)
        self.redactor = Redactor(self.database, lambda: self.configuration.redact)
        self.asker = RedactingAsker(self.bus, _TRACER, self.redactor)

    @asynccontextmanager
    async def connected(self, name: str, migrations: Mapping[str, Path]) -> AsyncIterator[None]:
        """Waits for Postgres and NATS for as long as it takes, and brings the schema up to date."""
        await self.database.open()
        try:
            await self._wait_and_migrate(migrations)
            await self.bus.open(f"roundel-{name}-{self.settings.instance}", self.draining.set)
            await self.publisher.open()
            await self.asker.open()
            checks = (1, self.log.check_epoch), (encryption_keys.ANNOUNCE_SECONDS, self._check_keys)
            cleanup = (600, self._parcels.drop_old), (600, self.attachments.release_abandoned)
            async with periodically((0.25, self.publisher.report), *checks, *cleanup):
                yield
            await self.publisher.report()
        finally:
            self.log.close()
            await self.bus.close()
            self.database.close()

    async def _wait_and_migrate(self, migrations: Mapping[str, Path]) -> None:
        last_error = ""
        while True:
            try:
                for name in await migrate(self.database, migrations, needs_keys=True):
                    logger.info("migrated", migration=name)
                await encryption_keys.announce(self.database)
                await self.log.open()
                return
            except MissingKey as missing:
                raise BadSettings(f"{missing} Nothing was changed.") from None
            except Unavailable as error:
                if str(error) != last_error:
                    logger.warning("waiting_for_postgres", error=(last_error := str(error)))
                await asyncio.sleep(0.5)

    async def _check_keys(self) -> None:
        """Shut down if another process has begun to write with an encryption key that this one lacks."""
        try:
            await encryption_keys.require(self.database)
        except MissingKey as missing:
            if not self.draining.is_set():
                logger.error("encryption_key_missing", error=str(missing))
            self.draining.set()
        else:
            await encryption_keys.announce(self.database)

    def answerer(self, handlers: Handlers) -> Responder:
        return Responder(self.bus, handlers, _TRACER)

    @asynccontextmanager
    async def answering(self, address: str, handlers: Handlers) -> AsyncIterator[None]:
        answerer = self.answerer(handlers)
        subscription = await answerer.listen(address)
        try:
            yield
        finally:
            await self.bus.stop(subscription)
            await answerer.finish(5)

    async def reload(self, configuration: Configuration) -> None:
        """Take a new configuration after the operator's files have changed, and call the `on_reload` callbacks."""
        self.configuration = configuration
        for callback in self.on_reload:
            await callback()

    def remove_from_environment(self, names: Iterable[str]) -> None:
        """Take these variables from this process and its children. Their values are still scrubbed."""
        self._removed_secrets += (os.environ.pop(name) for name in names if name in os.environ)

    def scrubber(self) -> Scrubber:
        named = [os.environ.get(name) for name in (*self.configuration.secret_names(), *PROVIDER_KEY_VARIABLES)]
        written = [secret for server in self.configuration.mcp_servers.values() for secret in written_secrets(server)]
        return Scrubber([*named, *written, *self._removed_secrets, *self.settings.secrets()])

    async def transact(
        self,
        stream: str,
        caller: Caller,
        decide: Callable[[Head], Awaitable[tuple[Sequence[Payload], T]]],
        key: StreamKey | None = None,
    ) -> T:
        """Append what `decide` makes of a stream at its head. If another replica gets in first, decide again.

        A `key`, which must be of this stream alone, is taken in the same commit.
        """
        target = Stream(caller.workspace, stream)
        for _ in range(_MAX_CONFLICTS):
            head = await self.log.stream_head(target)
            payloads, result = await decide(head)
            if not payloads:
                return result
            time = now()
            events = [Event(data, actor=caller.actor, time=time) for data in payloads]
            try:
                records = await self.log.append(target, head, events, trace=caller.traceparent, key=key)
            except StreamConflict:
                continue
            self.publisher.publish(records)
            return result
        raise Refused(429, "overloaded", "Too many changes to the same thing at once. Try again shortly.")
