"""Standing grants: the projection of them, whether one covers a call, and revoking."""

from roundel_contracts.access import person_key
from roundel_contracts.events import Payload
from roundel_contracts.events.erasures import ErasureRequested
from roundel_contracts.events.run import ReviewDecided
from roundel_contracts.events.workspace import GrantCreated, GrantRevoked
from roundel_contracts.grants import Grant
from roundel_contracts.records import Head, Record
from roundel_contracts.requests import ListGrants, RevokeGrant
from roundel_contracts.tool_calls import CallTool, NeedsApproval
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_service.clock import now
from roundel_service.runtime import Runtime
from roundel_store.database import Connection
from roundel_store.projections import Projection
from roundel_store.statements import statements

SQL = statements(__file__)


class GrantStore:
    """Finds, lists and revokes standing grants."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self.projection = Projection(runtime.log, "grants", ["grant.*", "review.decided", "erasure.requested"], _apply)

    async def covering(self, call: CallTool, question: NeedsApproval) -> str | None:
        """Return the id of a grant in force that was given under every rule that now asks, if there is one."""
        if question.policy.quorum > 1:
            return None
        await self.projection.catch_up()
        requesters = filter(None, (call.started_by, call.started_via, *call.barred))
        barred = list(map(person_key, requesters)) if question.policy.exclude_requester else []
        arguments = (call.workspace, call.tool, call.run, list(question.rules), barred, now())
        found: str | None = await self._database.value(SQL["covering_grant"], *arguments)
        return found

    async def list(self, query: ListGrants) -> Page[Grant]:
        await self.projection.catch_up()
        arguments = (query.workspace, query.after or 0, None if query.all else now(), query.limit + 1)
        rows = await self._database.rows(SQL["list_grants"], *arguments)
        next = str(rows[query.limit - 1]["position"]) if len(rows) > query.limit else None
        return Page[Grant](items=tuple(Grant(**row) for row in rows[: query.limit]), next=next)

    async def revoke(self, command: RevokeGrant) -> Grant:
        async def decide(head: Head) -> tuple[list[Payload], None]:
            return [] if (await self._get(command)).revoked_at else [GrantRevoked(id=command.id)], None

        await self._runtime.transact(f"grants_{command.caller.workspace}", command.caller, decide)
        return await self._get(command)

    async def _get(self, command: RevokeGrant) -> Grant:
        await self.projection.catch_up()
        row = await self._database.row(SQL["get_grant"], command.caller.workspace, command.id)
        if row is None:
            raise not_found("grant", command.id)
        return Grant(**row)


async def _apply(connection: Connection, records: list[Record]) -> None:
    for record in records:
        if record.type == ReviewDecided.TYPE and b'"grant"' not in (record.payload or b""):
            continue
        match record.event().data:
            case GrantCreated() as grant:
                what = (grant.tool, grant.scope, grant.run, grant.review, grant.rules)
                who = (grant.granted_by, person_key(grant.granted_by), grant.created_at, grant.expires_at)
                await connection.execute(SQL["add_grant"], grant.id, record.workspace, record.position, *what, *who)
            case ReviewDecided(grant=str(id)):
                await connection.execute(SQL["confirm_grant"], [id], record.stream)
            case ErasureRequested(grants=grants, run=run):
                await connection.execute(SQL["confirm_grant"], grants, run)
            case GrantRevoked(id=id):
                await connection.execute(SQL["revoke_grant"], id, record.time)
