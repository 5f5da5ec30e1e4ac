"""The events of a workspace that belong to no run's stream."""

from roundel_contracts.access import Limits, Role, WorkspaceKind
from roundel_contracts.base import Instant, Json, omit_empty
from roundel_contracts.definitions import Definition
from roundel_contracts.events.payload import Payload
from roundel_contracts.grants import Grant
from roundel_contracts.origins import Origin
from roundel_contracts.reviews import Verdict, Vote


class DefinitionStored(Payload, type="definition.stored"):
    """A definition got a new version."""

    version: int
    definition: Definition
    via: str | None = omit_empty(None)
    """The key's own principal, if the key acted on behalf of the actor."""
    origin: Origin | None = omit_empty(None)
    """The project file that the definition came from."""


class DefinitionClaimed(Payload, type="definition.claimed"):
    """A project's file matched a stored definition, and became that version's origin."""

    name: str
    origin: Origin


class TriggerRetired(Payload, type="definition.trigger_retired"):
    """A workflow lost its file, so its trigger starts no more runs until the workflow is stored again."""

    name: str


class DefinitionDeleted(Payload, type="definition.deleted"):
    """New runs can no longer use this definition."""

    name: str


class ReviewVoted(Payload, Vote, type="review.voted"):
    """A person answered a review."""

    id: str
    run: str
    digest: str
    """The hash of the content that the vote is for. An edit changes it."""
    value: Json = None


class InboxDecided(Payload, Verdict, type="inbox.decided"):
    """Votes or a timeout settled a review. The verdict is resent to the run until the run records the outcome."""

    run: str


class GrantCreated(Payload, Grant, type="grant.created"):
    """An approval was remembered. It counts once the run's `review.decided` names it."""


class GrantRevoked(Payload, type="grant.revoked"):
    """A grant was revoked."""

    id: str


class WorkspaceCreated(Payload, type="workspace.created"):
    """A workspace was made."""

    kind: WorkspaceKind = "organization"


class LimitsSet(Payload, type="workspace.limits_set"):
    """The operator replaced the workspace's limits."""

    limits: Limits


class MemberSet(Payload, type="workspace.member_set"):
    """A principal became a member, or got another role, and so did their keys."""

    principal: str
    role: Role


class MemberRemoved(Payload, type="workspace.member_removed"):
    """A principal stopped being a member, which revoked their keys."""

    principal: str


class KeyIssued(Payload, type="workspace.key_issued"):
    """A principal got a key, and is now a member with at least its role. Only the key's SHA-256 is kept."""

    id: str
    principal: str
    role: Role
    expires_at: Instant | None = None
    can_delegate: bool = False
    issued_by: tuple[str, ...] = omit_empty(())
    """The admins who made this key, or a key that it came from, and so may hold it. Owners are trusted and omitted."""
    sha256: str


class KeyRevoked(Payload, type="workspace.key_revoked"):
    """A key stopped working."""

    id: str


class WebhookCreated(Payload, type="workspace.webhook_created"):
    """Events began to go to an endpoint. The rest of its URL may be a credential, and is not kept here."""

    id: str
    host: str
    types: tuple[str, ...]


class WebhookDeleted(Payload, type="workspace.webhook_deleted"):
    """Events stopped going to an endpoint."""

    id: str
