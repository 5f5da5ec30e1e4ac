"""Workspaces and their keys: the commands, the projection and the queries."""

from datetime import UTC
from hashlib import sha256
from secrets import token_hex, token_urlsafe

from roundel_contracts.access import DEFAULT_WORKSPACE, Caller, IssuedKey, Key, NewKey, Workspace
from roundel_contracts.events import Payload
from roundel_contracts.events.workspace import KeyIssued, KeyRevoked, WorkspaceCreated
from roundel_contracts.problems import Refused, not_found
from roundel_contracts.records import Head, Record
from roundel_contracts.views import Page
from roundel_service.runtime import Runtime, now
from roundel_store.database import Connection
from roundel_store.projections import Projection
from roundel_store.statements import statements

SQL = statements(__file__)

KEY_PREFIX = "rk_"


class Keyring:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self.projection = Projection(runtime.log, "keys", ["workspace.*"], _apply)

    async def find(self, secret: str) -> Key | None:
        if not secret.startswith(KEY_PREFIX):
            return None
        row = await self._database.row(SQL["key_by_hash"], _hash(secret))
        return Key(**row) if row else None

    async def require_workspace(self, id: str) -> None:
        if id != DEFAULT_WORKSPACE and not await self._database.value(SQL["workspace_exists"], id):
            raise not_found("workspace", id)

    async def create_workspace(self, caller: Caller) -> None:
        async def decide(head: Head) -> tuple[list[Payload], None]:
            if head.seq or caller.workspace == DEFAULT_WORKSPACE:
                raise Refused(409, "workspace_exists", f"There is a workspace {caller.workspace!r} already.")
            return [WorkspaceCreated()], None

        await self._runtime.transact(_stream(caller), caller, decide)
        await self.projection.catch_up()

    async def workspaces(self, limit: int, after: str) -> Page[Workspace]:
        rows = await self._database.rows(SQL["list_workspaces"], after, limit + 1)
        items = tuple(Workspace(id=row["id"]) for row in rows[:limit])
        return Page[Workspace](items=items, next=items[-1].id if len(rows) > limit else None)

    async def issue(self, caller: Caller, new: NewKey) -> IssuedKey:
        """A key has 256 random bits, so a fast hash protects it as well as a slow one would."""
        secret, id = KEY_PREFIX + token_urlsafe(32), f"key_{token_hex(8)}"
        issued = KeyIssued(
            id=id,
            principal=new.principal,
            role=new.role,
            expires_at=new.expires_at,
            can_delegate=new.can_delegate,
            sha256=_hash(secret),
        )

        async def decide(head: Head) -> tuple[list[Payload], None]:
            return [issued], None

        await self._runtime.transact(_stream(caller), caller, decide)
        return IssuedKey(**dict(await self.get(caller.workspace, id)), key=secret)

    async def revoke(self, caller: Caller, id: str) -> None:
        async def decide(head: Head) -> tuple[list[Payload], None]:
            return [] if (await self.get(caller.workspace, id)).revoked_at else [KeyRevoked(id=id)], None

        await self._runtime.transact(_stream(caller), caller, decide)
        await self.projection.catch_up()

    async def get(self, workspace: str, id: str) -> Key:
        await self.projection.catch_up()
        row = await self._database.row(SQL["key_by_id"], workspace, id)
        if row is None:
            raise not_found("key", id)
        return Key(**row)

    async def keys(self, workspace: str, limit: int, after: int) -> Page[Key]:
        rows = await self._database.rows(SQL["list_keys"], workspace, after, limit + 1)
        next = str(rows[limit - 1]["position"]) if len(rows) > limit else None
        return Page[Key](items=tuple(Key(**row) for row in rows[:limit]), next=next)


def works(key: Key) -> bool:
    """The calendar's first and last instants come back from Postgres without their zone."""
    return key.revoked_at is None and (key.expires_at is None or now() < key.expires_at.replace(tzinfo=UTC))


def _stream(caller: Caller) -> str:
    return f"workspace_{caller.workspace}"


def _hash(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()


async def _apply(connection: Connection, records: list[Record]) -> None:
    for record in records:
        match record.event().data:
            case WorkspaceCreated():
                await connection.execute(SQL["add_workspace"], record.workspace)
            case KeyIssued() as key:
                about = (record.position, record.workspace, key.principal, key.role, record.time, key.expires_at)
                await connection.execute(SQL["add_key"], key.id, key.sha256, *about, key.can_delegate)
            case KeyRevoked(id=id):
                await connection.execute(SQL["revoke_key"], id, record.time)
