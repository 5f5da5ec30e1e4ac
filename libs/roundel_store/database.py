"""A pool of Postgres connections, which raises `Unavailable` for every kind of outage."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import asyncpg

from roundel_contracts.problems import Unavailable
from roundel_store.urls import read_url

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
else:
    Connection = asyncpg.Connection
Row: TypeAlias = asyncpg.Record

STATEMENT_SECONDS = 20

_SPARE_SECONDS = 1.0

_OUTAGES = (
    OSError,  # TimeoutError too.
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.TransactionRollbackError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.InvalidCatalogNameError,
)


class DatabaseUnreachable(Unavailable):
    """No connection could be opened, so nothing was sent."""


class StatementInterrupted(Unavailable):
    """A statement was sent and no answer came. It may have committed, or may still commit."""


class Database:
    """A connection pool that uses no session state, so it works through a pooler in transaction mode."""

    def __init__(self, url: str, *, connections: int = 10, statement_cache: bool = True) -> None:
        self.on_connect: Callable[[Connection], Awaitable[None]] | None = None
        self._url = read_url(url)
        self._pool = asyncpg.create_pool(
            connect=self._url.connect,
            min_size=0,
            max_size=connections,
            statement_cache_size=100 if statement_cache and not self._url.through_pgbouncer else 0,
            command_timeout=STATEMENT_SECONDS,
            init=self._init,
            reset=_skip_reset,
        )
        self._spares: list[Connection] = []
        """Connections kept briefly after use, since acquiring and releasing one costs as much as a statement."""
        self._waiting = 0
        self._release_task: asyncio.Task[None] | None = None

    async def open(self) -> None:
        await self._pool

    def close(self) -> None:
        if self._release_task:
            self._release_task.cancel()
        self._pool.terminate()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        connection, sound = self._spare() or await self._acquire(), False
        try:
            yield connection
            sound = True
        except _OUTAGES as error:
            if isinstance(error, ValueError):  # asyncpg's name for a bad argument is an InterfaceError too.
                raise
            _drop(connection)
            raise StatementInterrupted(_advice(error), "database_unavailable") from error
        finally:
            if sound and not self._waiting:
                self._spares.append(connection)
                self._release_task = self._release_task or asyncio.create_task(self._release_spares())
            else:
                await self._pool.release(connection)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        """A transaction that Postgres aborts if this process stalls, so a frozen replica holds no lock for long."""
        async with self.connection() as connection:
            try:
                await connection.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '3s'")
                yield connection
                await connection.execute("COMMIT")
            except BaseException:
                _drop(connection)
                raise

    async def rows(self, statement: str, *arguments: Any) -> list[Row]:
        """Run a statement that is safe to repeat, and return its rows. It is retried on a dropped connection."""
        retries = None
        while True:
            try:
                async with self.connection() as connection:
                    return await connection.fetch(statement, *arguments)
            except StatementInterrupted as error:
                retries = self._pool.get_size() + 1 if retries is None else retries - 1
                if not retries or isinstance(error.__cause__, TimeoutError):
                    raise

    async def row(self, statement: str, *arguments: Any) -> Row | None:
        return next(iter(await self.rows(statement, *arguments)), None)

    async def value(self, statement: str, *arguments: Any) -> Any:
        row = await self.row(statement, *arguments)
        return None if row is None else row[0]

    def _spare(self) -> Connection | None:
        while self._spares:
            if not is_closed(connection := self._spares.pop()):
                return connection
            _drop(connection)  # Frees its place in the pool.
        return None

    async def _acquire(self) -> Connection:
        self._waiting += 1
        try:
            return await self._pool.acquire(timeout=self._url.connect_seconds)
        except ssl.SSLError as error:  # Some TLS errors are also a ValueError.
            raise DatabaseUnreachable(_advice(error), "database_unavailable") from error
        except ValueError:  # A malformed URL, which asyncpg calls an InterfaceError too.
            raise
        except _OUTAGES as error:
            raise DatabaseUnreachable(_advice(error), "database_unavailable") from error
        finally:
            self._waiting -= 1

    async def _release_spares(self) -> None:
        await asyncio.sleep(_SPARE_SECONDS)
        spares, self._spares, self._release_task = self._spares, [], None
        await asyncio.gather(*map(self._pool.release, spares), return_exceptions=True)

    async def _init(self, connection: Any) -> None:
        if self.on_connect:
            await self.on_connect(connection)


async def _skip_reset(connection: object) -> None:
    """Skip asyncpg's reset of a connection, which has no session state. That saves a round trip on every use."""


def is_closed(connection: Connection) -> bool:
    try:
        return connection.is_closed()
    except asyncpg.InterfaceError:
        return True  # The pool has taken it back.


def _drop(connection: Connection) -> None:
    try:
        connection.terminate()
    except asyncpg.InterfaceError:
        return  # The pool has already taken back a connection that closed.


def _advice(error: Exception) -> str:
    return f"Postgres is not answering ({str(error) or type(error).__name__}). Try again shortly."
