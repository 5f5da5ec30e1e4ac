"""`roundel workspaces`, `members`, `keys`, `tokens` and `presence`. A secret goes alone to standard output."""

import re
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated

from typer import Argument, BadParameter, Option

from roundel_cli.client import connect
from roundel_cli.options import AsJson, OfRun, group
from roundel_cli.terminal.output import out, print_json, print_status, print_table, print_warning, safe
from roundel_contracts.access import Key, Membership, Workspace

workspaces_app = group()
members_app = group()
keys_app = group()
tokens_app = group()
presence_app = group()

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


class RoleChoice(StrEnum):
    viewer = "viewer"
    reviewer = "reviewer"
    member = "member"
    admin = "admin"
    owner = "owner"


@workspaces_app.command("create")
def create_workspace(
    workspace: str,
    owner: Annotated[str | None, Option(help="Its first member.")] = None,
    personal: Annotated[bool, Option("--personal", help="It can have no member but its owner.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a workspace. Needs the admin key."""
    made = connect().workspaces.create(workspace, kind="personal" if personal else "organization", owner=owner)
    print_json(made) if as_json else out.print(f"{workspace} is made. Work in it with ROUNDEL_WORKSPACE={workspace}.")


@workspaces_app.command("list")
def list_workspaces(as_json: AsJson = False) -> None:
    """List the workspaces that the key can reach, with their limits."""
    found = list(connect().workspaces.list())
    print_json(found) if as_json else _print_workspaces(found)


@workspaces_app.command("limit")
def limit_workspace(
    workspace: str,
    active_runs: Annotated[int | None, Option(min=1, help="In the whole deployment.")] = None,
    open_requests: Annotated[int | None, Option(min=1, help="On each gateway, event streams included.")] = None,
    requests_per_second: Annotated[int | None, Option(min=1, help="On each gateway.")] = None,
    reset: Annotated[bool, Option("--reset", help="Give the limits that are not named their defaults.")] = False,
    as_json: AsJson = False,
) -> None:
    """Change a workspace's limits. Needs the admin key."""
    given = {"active_runs": active_runs, "open_requests": open_requests, "requests_per_second": requests_per_second}
    changes = {name: most for name, most in given.items() if most}
    workspaces = connect().workspaces
    kept = {} if reset else dict(workspaces.get(workspace).limits)
    changed = workspaces.set_limits(workspace, **kept | changes)
    print_json(changed) if as_json else _print_workspaces([changed])


@members_app.command("add")
def add_member(
    principal: str, role: Annotated[RoleChoice, Argument(case_sensitive=False)], as_json: AsJson = False
) -> None:
    """Add a member. It never changes the role of one who is there."""
    _print_member(connect().members.add(principal, role.value), as_json)


@members_app.command("set")
def set_member(
    principal: str, role: Annotated[RoleChoice, Argument(case_sensitive=False)], as_json: AsJson = False
) -> None:
    """Add a member, or change their role and that of their keys."""
    _print_member(connect().members.set(principal, role.value), as_json)


@members_app.command("list")
def list_members(as_json: AsJson = False) -> None:
    """List the members."""
    members = list(connect().members.list())
    if as_json:
        print_json(members)
        return
    rows = ((member.principal, member.role, _utc(member.joined_at)) for member in members)
    print_table(("MEMBER", "ROLE", "JOINED"), rows, "No members.")


@members_app.command("remove")
def remove_member(principal: str, as_json: AsJson = False) -> None:
    """Revoke a member's keys, and stop their schedules and triggers."""
    connect().members.remove(principal)
    said = safe(f"{principal} is removed, and their keys are revoked.")
    print_json({"principal": principal, "removed": True}) if as_json else out.print(said)


@keys_app.command("create")
def create_key(
    principal: str,
    role: Annotated[RoleChoice | None, Option(case_sensitive=False, help="By default their own, or member.")] = None,
    expires: Annotated[str | None, Option(help="Such as 12h, 90d or 2030-01-31. By default, never.")] = None,
    can_delegate: Annotated[bool, Option("--can-delegate", help="It may act for any person.")] = False,
    promote: Annotated[bool, Option(help="Whether a role above the member's own raises theirs.")] = True,
    as_json: AsJson = False,
) -> None:
    """Make a key, and print it this once."""
    expires_at = None if expires is None else _parse_expiry(expires)
    key = connect().keys.create(
        principal, role.value if role else None, expires_at=expires_at, can_delegate=can_delegate, promote=promote
    )
    if key.promoted_from:
        print_warning(f"This raised {key.principal}'s own role from {key.promoted_from} to {key.role}.")
    if as_json:
        print_json(key)
        return
    print_status(f"{key.id} is {key.principal}'s, as {key.role} in {key.workspace}. It is shown this once:")
    print(key.key)


@keys_app.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the keys, oldest first."""
    keys = list(connect().keys.list())
    if as_json:
        print_json(keys)
        return
    rows = ((key.id, key.principal, key.role, "yes" if key.can_delegate else "", _key_status(key)) for key in keys)
    print_table(("KEY", "PRINCIPAL", "ROLE", "DELEGATES", "STATUS"), rows, "No keys.")


@keys_app.command("revoke")
def revoke_key(id: Annotated[str, Argument(help="As `list` gives it.")], as_json: AsJson = False) -> None:
    """Revoke a key, with its tokens and its open streams."""
    connect().keys.revoke(id)
    print_json({"id": id, "revoked": True}) if as_json else out.print(f"{id} is revoked.")


@tokens_app.command("create")
def create_token(
    run: str,
    seconds: Annotated[float | None, Option(help="How long it lasts: by default 900, at most 3600.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a token that reads this run alone, as ?token=."""
    token = connect().tokens.create(run, seconds=seconds)
    if as_json:
        print_json(token)
        return
    print_status(f"Until {_utc(token.expires_at)}, this reads {run} as ?token=")
    print(token.token)


@presence_app.command("list")
def list_presence(
    run: OfRun = None,
    review: Annotated[str | None, Option(help="Only those at this review.")] = None,
    as_json: AsJson = False,
) -> None:
    """List who is looking at what."""
    found = list(connect().presence.list(run=run, review=review))
    if as_json:
        print_json(found)
        return
    rows = ((each.principal, each.run, each.review or "", _utc(each.since)) for each in found)
    print_table(("WHO", "RUN", "REVIEW", "SINCE"), rows, "Nobody is looking.")


def _print_member(member: Membership, as_json: bool) -> None:
    print_json(member) if as_json else out.print(safe(f"{member.principal} has the role {member.role}."))


def _print_workspaces(workspaces: list[Workspace]) -> None:
    rows = ((each.id, each.kind, *(most or "default" for _, most in each.limits)) for each in workspaces)
    print_table(("WORKSPACE", "KIND", "ACTIVE RUNS", "OPEN REQUESTS", "REQUESTS A SECOND"), rows, "No workspaces.")


def _parse_expiry(text: str) -> datetime:
    """The end of a span from now, or a date. A time with no zone is local."""
    try:
        if span := re.fullmatch(r"(\d+) ?([smhd])", text.strip().lower()):
            instant = datetime.now(UTC) + timedelta(**{_UNITS[span[2]]: int(span[1])})
        else:
            instant = datetime.fromisoformat(text.strip()).astimezone()
    except (ValueError, OverflowError):
        raise BadParameter("give a span or a date, such as 12h, 90d or 2030-01-31.", param_hint="--expires") from None
    if instant <= datetime.now(UTC):
        raise BadParameter("that is past, so the key would never work.", param_hint="--expires")
    return instant


def _key_status(key: Key) -> str:
    if key.revoked_at:
        return f"revoked {_utc(key.revoked_at)}"
    if key.expires_at is None:
        return "works"
    works = key.expires_at.replace(tzinfo=UTC) > datetime.now(UTC)
    return f"{'works until' if works else 'expired'} {_utc(key.expires_at)}"


def _utc(instant: datetime) -> str:
    return f"{instant:%F %T} UTC"
