"""Plugins and bundles, as the HTTP API takes and gives them."""

from typing import Literal, TypeAlias

from pydantic import Field, StrictBool

from roundel_contracts.base import Contract, Instant, Json, Name, StrictContract
from roundel_contracts.manifests import Manifest, Permission
from roundel_contracts.problems import Flaw
from roundel_contracts.views import Applied, RunView

BundleKind: TypeAlias = Literal["plugin", "workflow", "team"]
Origin: TypeAlias = Literal["built_in", "project", "imported"]

MAX_BUNDLE_BYTES = 32 * 1024 * 1024
"""Packed, and unpacked."""

BLOCKED = "plugin_blocked"
"""The code of a call that lacked a permission, or whose plugin was not enabled."""


class Bundle(Contract):
    """What the marketplace offers."""

    id: str
    kind: BundleKind
    version: str = ""
    name: str = ""
    description: str = ""
    author: str = ""
    origin: Origin = "imported"
    digest: str = ""
    """Of its files."""
    manifest: Manifest | None = None
    """Of a plugin."""
    definitions: tuple[str, ...] = ()
    triggers: tuple[str, ...] = ()
    """Its workflows that start by themselves, in the name of whoever installs or enables it."""
    errors: tuple[Flaw, ...] = ()
    """With any, it cannot be installed."""


class Plugin(Contract):
    id: str
    status: Literal["invalid", "available", "installed", "enabled", "disabled", "uninstalled"]
    manifest: Manifest | None = None
    """Null if it is invalid."""
    digest: str = ""
    grants: tuple[Permission, ...] = ()
    errors: tuple[Flaw, ...] = ()
    reason: str | None = None
    """Why Roundel itself disabled it."""
    changed_by: str | None = None
    changed_at: Instant | None = None


class Dependents(Contract):
    """What cannot run while a plugin is disabled or uninstalled. A name that Python code computes is not seen."""

    definitions: tuple[str, ...] = ()
    """Those that name its tools, actions or definitions, and those that use such a one. Not its own."""
    schedules: tuple[str, ...] = ()
    """Those that start any of these, or one of its own."""
    hooks: tuple[str, ...] = ()
    """The incoming hooks that do."""


class Grants(StrictContract):
    grants: tuple[Permission, ...]
    """All that it has from now on, of those that its manifest declares."""


class Installing(StrictContract):
    grants: tuple[Permission, ...] | None = None
    """For a plugin. By default none; an upgrade that asks for nothing new keeps those that it has."""
    digest: str | None = None
    """Refuse unless the bundle is still the one that was shown."""
    replace: StrictBool = False
    """For a team or a workflow: store over definitions that differ."""


class Cloning(StrictContract):
    id: Name
    """Of the copy."""


class Installed(Contract):
    bundle: Bundle
    plugin: Plugin | None = None
    definitions: tuple[Applied, ...] = ()


class ActionCall(StrictContract):
    args: dict[str, Json] = Field(default_factory=dict)


class ActionResult(Contract):
    status: Literal["ok", "blocked", "error", "skipped", "pending"]
    """`pending` while its run waits for a person, or has not ended."""
    reason: str
    output: Json = None
    run: str | None = None

    @classmethod
    def of(cls, run: RunView) -> "ActionResult":
        if run.status == "succeeded":
            if isinstance(run.output, dict) and run.output.keys() == {"skipped"}:
                return cls(status="skipped", reason=str(run.output["skipped"]), run=run.id)
            return cls(status="ok", reason="The action gave its result.", output=run.output, run=run.id)
        if run.status not in ("failed", "cancelled"):
            return cls(status="pending", reason=f"Its run is {run.status}.", run=run.id)
        reason = run.error.message if run.error else "Its run was cancelled."
        blocked = run.error is not None and run.error.code in (BLOCKED, "denied", "rejected")
        return cls(status="blocked" if blocked else "error", reason=reason, run=run.id)
