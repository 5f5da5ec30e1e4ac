"""The events of a workspace's installations of plugins, and of what they provide."""

from roundel_contracts.base import Contract, Json, omit_empty
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.events.payload import Payload
from roundel_contracts.manifests import Manifest, Permission


class InstallationEvent(Payload):
    plugin: str


class PluginInstalled(InstallationEvent, type="installation.installed"):
    """A plugin was installed, or upgraded. Its code is kept under `digest`."""

    manifest: Manifest
    digest: str
    grants: tuple[Permission, ...]
    definitions: tuple[dict[str, Json], ...] = ()


class PluginGranted(InstallationEvent, type="installation.granted"):
    """A plugin's permissions were replaced by these."""

    grants: tuple[Permission, ...]


class PluginEnabled(InstallationEvent, type="installation.enabled"):
    """A plugin was enabled."""


class PluginDisabled(InstallationEvent, type="installation.disabled"):
    """A plugin was disabled. It keeps its permissions and its stored values."""

    reason: str | None = omit_empty(None)


class PluginUninstalled(InstallationEvent, type="installation.uninstalled"):
    """A plugin was removed, with all that it provided and stored."""


class Provision(Contract):
    """The tools and definitions that a plugin adds to a workspace. A disabled plugin adds none."""

    plugin: str
    revision: int
    """The `seq` of the installation event that this reflects."""
    tools: tuple[ToolSpec, ...] = ()
    definitions: tuple[str, ...] = ()


class DefinitionsProvided(Payload, Provision, type="definition.provided"):
    """A plugin's tools, actions and definitions were replaced by these."""
