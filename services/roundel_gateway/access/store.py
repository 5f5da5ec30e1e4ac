"""The projection of workspaces, their members and their keys, and the queries on it."""

from datetime import UTC
from hashlib import sha256

from roundel_contracts.access import (
    DEFAULT_WORKSPACE,
    RANK,
    Key,
    Limits,
    Membership,
    Role,
    Workspace,
    WorkspaceKind,
    is_oidc_principal,
    normalize_principal,
)
from roundel_contracts.events import workspace as events
from roundel_contracts.problems import Refused
from roundel_contracts.records import Record
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_gateway.pagination import page_of
from roundel_service.clock import wall_time
from roundel_service.runtime import Runtime
from roundel_store.database import Connection
from roundel_store.projections import Projection
from roundel_store.statements import statements

SQL = statements(__file__)

KEY_PREFIX = "rk_"


class AccessStore:
    """Queries workspaces, members and keys.

    Commands update the projection before they return, so most reads need not.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._database = runtime.database
        self.projection = Projection(runtime.log, "keys", ["workspace.*"], _apply)

    async def find(self, secret: str) -> Key | None:
        if not secret.startswith(KEY_PREFIX):
            return None
        row = await self._database.row(SQL["key_by_hash"], hash_of(secret))
        return (
            Key(**row) if row and not is_oidc_principal(row["principal"]) else None
        )  # An old key may have such a name.

    async def get(self, workspace: str, id: str) -> Key:
        if row := await self._database.row(SQL["key_by_id"], workspace, id):
            return Key(**row)
        raise not_found("key", id)

    async def has(self, workspace: str, id: str) -> bool:
        return await self._database.row(SQL["key_by_id"], workspace, id) is not None

    async def keys(self, workspace: str, limit: int, after: int) -> Page[Key]:
        await self.projection.catch_up()
        rows = await self._database.rows(SQL["list_keys"], workspace, after, limit + 1)
        return page_of(Page[Key], rows, limit, "position", Key)

    async def unrevoked(self, ids: list[str]) -> set[str]:
        return {row["id"] for row in await self._database.rows(SQL["unrevoked_keys"], ids)}

    async def require_workspace(self, id: str) -> None:
        if id != DEFAULT_WORKSPACE:
            await self.workspace(id)

    async def workspace(self, id: str) -> Workspace:
        if row := await self._database.row(SQL["workspace_by_id"], id):
            return _workspace(**row)
        if id == DEFAULT_WORKSPACE:
            return Workspace(id=id)
        raise not_found("workspace", id)

    async def workspaces(self, limit: int, after: str, among: list[str] | None = None) -> Page[Workspace]:
        rows = await self._database.rows(SQL["list_workspaces"], after, limit + 1, among)
        return page_of(Page[Workspace], rows, limit, "id", _workspace)

    async def limits(self) -> dict[str, Limits]:
        """The limits of each workspace that overrides the defaults."""
        return {row["id"]: Limits.from_bytes(row["limits"]) for row in await self._database.rows(SQL["all_limits"])}

    async def member(self, workspace: str, principal: str) -> Membership | None:
        row = await self._database.row(SQL["member"], workspace, _person(principal))
        return Membership(**row) if row else None

    async def members(self, workspace: str, limit: int, after: int) -> Page[Membership]:
        await self.projection.catch_up()
        rows = await self._database.rows(SQL["list_members"], workspace, after, limit + 1)
        return page_of(Page[Membership], rows, limit, "position", Membership)

    async def count_owners(self, workspace: str) -> int:
        return int(await self._database.value(SQL["count_owners"], workspace))


def seconds_left(key: Key) -> float | None:
    """Seconds until a key expires. Postgres returns the minimum and maximum timestamps without a time zone."""
    return (key.expires_at.replace(tzinfo=UTC) - wall_time()).total_seconds() if key.expires_at else None


def is_active(key: Key) -> bool:
    return key.revoked_at is None and ((left := seconds_left(key)) is None or left > 0)


def invalid_key() -> Refused:
    return Refused(401, "invalid_key", "This key is unknown, expired or revoked. Ask an admin for another.")


def hash_of(secret: str) -> str:
    """Hash an API key. It has 256 random bits, so a fast hash protects it as well as a slow one would."""
    return sha256(secret.encode()).hexdigest()


def _person(principal: str) -> bytes:
    """A principal's index key. It is a hash, because Unicode normalisation can make a name 18 times as long."""
    return sha256(normalize_principal(principal).encode()).digest()


def _workspace(id: str, kind: WorkspaceKind, limits: bytes | None) -> Workspace:
    return Workspace(id=id, kind=kind, limits=Limits.from_bytes(limits or b"{}"))


async def _apply(connection: Connection, records: list[Record]) -> None:
    for record in records:
        match data := record.event().data:
            case events.WorkspaceCreated():
                await connection.execute(SQL["add_workspace"], record.workspace, data.kind)
            case events.LimitsSet():
                await connection.execute(SQL["set_limits"], record.workspace, data.limits.to_bytes())
            case events.MemberSet():
                await _put_member(connection, record, data.principal, data.role)
                who, below = _person(data.principal), list(RANK)[: RANK[data.role]]
                await connection.execute(SQL["give_keys_a_role"], record.workspace, who, data.role, below)
            case events.MemberRemoved():
                await connection.execute(SQL["drop_member"], record.workspace, _person(data.principal), record.time)
            case events.KeyIssued():
                await _add_key(connection, record, data)
            case events.KeyRevoked():
                await connection.execute(SQL["revoke_key"], data.id, record.time)


async def _add_key(connection: Connection, record: Record, key: events.KeyIssued) -> None:
    """Store a new key. One with a higher role promotes its member, but none of their other keys."""
    who = _person(key.principal)
    member = await connection.fetchrow(SQL["member"], record.workspace, who)
    rank = RANK[member["role"]] if member else -1
    if RANK[key.role] > rank:
        await connection.execute(SQL["hold_keys_at_their_role"], record.workspace, who)
        await _put_member(connection, record, key.principal, key.role)
    about = (record.position, record.workspace, key.principal, key.role, record.time, key.expires_at, key.can_delegate)
    ceiling = key.role if RANK[key.role] < rank else None
    await connection.execute(SQL["add_key"], key.id, key.sha256, *about, who, ceiling, key.issued_by)


async def _put_member(connection: Connection, record: Record, principal: str, role: Role) -> None:
    about = (record.position, principal, role, record.time)
    await connection.execute(SQL["put_member"], record.workspace, _person(principal), *about)
