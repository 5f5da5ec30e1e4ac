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
"""The largest bundle, both packed and unpacked."""

BLOCKED = "plugin_blocked"
"""The code of a call that lacked a permission, or whose plugin was not enabled."""


class Bundle(Contract):
    """A plugin, team or workflow in the marketplace."""

    id: str
    kind: BundleKind
    version: str = ""
    name: str = ""
    description: str = ""
    author: str = ""
    origin: Origin = "imported"
    digest: str = ""
    """The hash of the bundle's files."""
    manifest: Manifest | None = None
    """The manifest, if the bundle is a plugin."""
    definitions: tuple[str, ...] = ()
    triggers: tuple[str, ...] = ()
    """The bundle's workflows that have triggers. They run in the name of whoever installs or enables it."""
    errors: tuple[Flaw, ...] = ()
    """The bundle's problems. It cannot be installed while it has any."""


class Plugin(Contract):
    id: str
    status: Literal["invalid", "available", "installed", "enabled", "disabled", "uninstalled"]
    manifest: Manifest | None = None
    """The plugin's manifest, or null if it is invalid."""
    digest: str = ""
    grants: tuple[Permission, ...] = ()
    errors: tuple[Flaw, ...] = ()
    reason: str | None = None
    """The reason why Roundel itself disabled the plugin."""
    changed_by: str | None = None
    changed_at: Instant | None = None


class Dependents(Contract):
    """What cannot run while a plugin is disabled or uninstalled. Names that Python code computes are missed."""

    definitions: tuple[str, ...] = ()
    """Other definitions that use the plugin's tools, actions or definitions, directly or indirectly."""
    schedules: tuple[str, ...] = ()
    """The schedules that start one of `definitions`, or one of the plugin's own."""
    hooks: tuple[str, ...] = ()
    """The incoming hooks that start any such definition."""


class Grants(StrictContract):
    grants: tuple[Permission, ...]
    """The plugin's complete new permissions, which its manifest must declare."""


class Installing(StrictContract):
    grants: tuple[Permission, ...] | None = None
    """The permissions to give a plugin. By default none, but an upgrade that needs no new ones keeps its own."""
    digest: str | None = None
    """The bundle's `digest` as you saw it. The request is refused if the bundle has changed since."""
    replace: StrictBool = False
    """If true, a team or workflow overwrites stored definitions that differ from its own."""


class Cloning(StrictContract):
    id: Name
    """The id of the copy."""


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
