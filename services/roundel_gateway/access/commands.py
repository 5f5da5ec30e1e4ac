"""The commands that change workspaces, members and keys, with their authorisation rules.

All append to the workspace's one stream, so the second of two concurrent commands sees the result of the first.
"""

from collections.abc import Awaitable, Callable
from datetime import UTC
from typing import NoReturn

from roundel_contracts.access import (
    DEFAULT_WORKSPACE,
    RANK,
    IssuedKey,
    Key,
    Limits,
    Membership,
    NewKey,
    NewWorkspace,
    Role,
    normalize_principal,
    stream_of,
)
from roundel_contracts.events import Payload
from roundel_contracts.events import workspace as events
from roundel_contracts.problems import Refused
from roundel_contracts.records import Head
from roundel_core.error_messages import not_found
from roundel_gateway.access.store import KEY_PREFIX, hash_of, invalid_key, is_active
from roundel_gateway.context import RequestContext

_MAX_ISSUERS = 20


class AccessCommands:
    """Runs one request's commands on one workspace."""

    def __init__(self, ctx: RequestContext, workspace: str | None = None) -> None:
        self._gateway = ctx.gateway
        self._access = ctx.gateway.access
        self._key = ctx.key
        self._is_person = ctx.person is not None
        self._workspace = workspace or ctx.workspace
        self._caller = ctx.caller.model_copy(update={"workspace": self._workspace})
        if ctx.key and self._workspace != ctx.workspace:
            raise not_found("workspace", self._workspace)

    async def create(self, new: NewWorkspace) -> None:
        async def decide(head: Head) -> list[Payload]:
            if head.seq or new.id == DEFAULT_WORKSPACE:
                raise Refused(409, "workspace_exists", f"There is a workspace {new.id!r} already.")
            owners = [events.MemberSet(principal=new.owner, role="owner")] if new.owner else []
            limits = [events.LimitsSet(limits=new.limits)] if new.limits != Limits() else []
            return [events.WorkspaceCreated(kind=new.kind), *owners, *limits]

        await self._commit(decide)
        await self._gateway.quotas.refresh()

    async def set_limits(self, limits: Limits) -> None:
        async def decide(head: Head) -> list[Payload]:
            workspace = await self._access.workspace(self._workspace)
            return [] if workspace.limits == limits else [events.LimitsSet(limits=limits)]

        await self._commit(decide)
        await self._gateway.quotas.refresh()

    async def set_member(self, principal: str, role: Role, *, only_add: bool = False) -> Membership:
        async def decide(head: Head) -> list[Payload]:
            self._require_rank(role, f"give the role {role}")
            member = await self._manageable_member(principal)
            if member is None:
                await self._require_organization()
            elif member.role == role:
                return []
            elif only_add:
                detail = f"{member.principal} is a member already, as {member.role}. Change their role instead."
                raise Refused(409, "member_exists", detail)
            else:
                await self._require_another_owner(member)
            return [events.MemberSet(principal=member.principal if member else principal, role=role)]

        await self._commit(decide)
        return await self._access.member(self._workspace, principal) or _no_member(principal)

    async def remove_member(self, principal: str) -> None:
        async def decide(head: Head) -> list[Payload]:
            member = await self._manageable_member(principal) or _no_member(principal)
            await self._require_another_owner(member)
            return [events.MemberRemoved(principal=member.principal)]

        await self._commit(decide)
        await self._gateway.revocations.sweep()

    async def issue_key(self, new: NewKey, id: str, secret: str) -> IssuedKey:
        """Create an API key. A retry of the request, with the same `id` and `secret`, returns the same key."""
        secret, promoted_from = KEY_PREFIX + secret, None

        async def decide(head: Head) -> list[Payload]:
            nonlocal promoted_from
            if (member := await self._manageable_member(new.principal)) is None:
                await self._require_organization()
            role = new.role or (member.role if member else "member")
            self._require_rank(role, f"give the role {role}")
            if self._key:
                _require_no_escalation(self._key, new)
            if await self._access.has(self._workspace, id):
                return []
            promoted_from = member.role if member and RANK[role] > RANK[member.role] else None
            if promoted_from and not new.promote:
                detail = f"{new.principal} has the role {promoted_from}, and this key would raise it to {role}."
                raise Refused(409, "would_promote", f"{detail} Choose a lower role, or change theirs first.")
            terms = new.model_dump(include={"principal", "expires_at", "can_delegate"})
            issued_by = _issuers(self._key, new) if self._key else ()
            return [events.KeyIssued(id=id, role=role, sha256=hash_of(secret), issued_by=issued_by, **terms)]

        await self._commit(decide)
        key = await self._access.find(secret)
        if key is None or key.revoked_at:
            detail = f"An earlier try of this request made {id}, which cannot be given again. Ask for a new key."
            raise Refused(409, "idempotency_key_reused", detail)
        return IssuedKey(**dict(key), key=secret, promoted_from=promoted_from)

    async def revoke_key(self, id: str) -> None:
        async def decide(head: Head) -> list[Payload]:
            key = await self._access.get(self._workspace, id)
            self._require_rank(key.role, f"revoke a key that has the role {key.role}")
            return [] if key.revoked_at else [events.KeyRevoked(id=id)]

        await self._commit(decide)
        await self._gateway.revocations.sweep()

    async def _commit(self, decide: Callable[[Head], Awaitable[list[Payload]]]) -> None:
        async def at_the_head(head: Head) -> tuple[list[Payload], None]:
            await self._access.projection.catch_up()
            if self._key and not self._is_person:  # It may have lost its rights since it was authenticated.
                self._key = await self._access.get(self._workspace, self._key.id)
                if not is_active(self._key):
                    raise invalid_key()
                self._require_rank("admin", "change who has access")
            return await decide(head), None

        await self._gateway.runtime.transact(stream_of(self._workspace), self._caller, at_the_head)
        await self._access.projection.catch_up()

    def _require_rank(self, role: Role, action: str) -> None:
        if self._key and RANK[self._key.role] < RANK[role]:
            raise Refused(403, "forbidden", f"A key with the role {self._key.role} cannot {action}. Ask an owner.")

    async def _manageable_member(self, principal: str) -> Membership | None:
        if member := await self._access.member(self._workspace, principal):
            self._require_rank(member.role, f"act on {member.principal}, whose role is {member.role}")
        return member

    async def _require_organization(self) -> None:
        if (await self._access.workspace(self._workspace)).kind == "personal":
            detail = "A personal workspace has no member but its owner. To share work, use an organization."
            raise Refused(409, "personal_workspace", detail)

    async def _require_another_owner(self, member: Membership) -> None:
        if member.role == "owner" and await self._access.count_owners(self._workspace) == 1:
            detail = f"{member.principal} is the workspace's last owner. Make another first."
            raise Refused(409, "last_owner", detail)


def _require_no_escalation(own: Key, new: NewKey) -> None:
    if new.can_delegate and not own.can_delegate and own.role != "owner":
        raise Refused(403, "forbidden", "Only an owner, or a key that has can_delegate, can give it. Ask an owner.")
    outlasts = own.expires_at and (new.expires_at is None or new.expires_at > own.expires_at.replace(tzinfo=UTC))
    if outlasts and normalize_principal(new.principal) == normalize_principal(own.principal):
        detail = f"This key expires at {own.expires_at:%F %T} UTC, and cannot give its own principal longer."
        raise Refused(403, "forbidden", f"{detail} Set `expires_at`, or ask another admin.")


def _issuers(own: Key, new: NewKey) -> tuple[str, ...]:
    """The admins who could hold the new key: its maker, unless that is an owner, and whoever could hold the maker's."""
    makers = dict.fromkeys(own.issued_by if own.role == "owner" else (*own.issued_by, own.principal))
    if len(makers) > _MAX_ISSUERS:
        raise Refused(403, "forbidden", f"This key has come down through {_MAX_ISSUERS} admins. Ask an owner for one.")
    return tuple(name for name in makers if normalize_principal(name) != normalize_principal(new.principal))


def _no_member(principal: str) -> NoReturn:
    raise not_found("member", principal)
