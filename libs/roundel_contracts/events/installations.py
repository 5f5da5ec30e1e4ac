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
    """These are a plugin's grants from now on."""

    grants: tuple[Permission, ...]


class PluginEnabled(InstallationEvent, type="installation.enabled"):
    """A plugin can be used."""


class PluginDisabled(InstallationEvent, type="installation.disabled"):
    """A plugin can no longer be used. It keeps its grants and its values."""

    reason: str | None = omit_empty(None)


class PluginUninstalled(InstallationEvent, type="installation.uninstalled"):
    """A plugin is gone, with all that it provided and stored."""


class Provision(Contract):
    """What a plugin adds to a workspace. It is empty unless the plugin is enabled."""

    plugin: str
    revision: int
    """The `seq` of the installation's event that it follows from."""
    tools: tuple[ToolSpec, ...] = ()
    definitions: tuple[str, ...] = ()


class DefinitionsProvided(Payload, Provision, type="definition.provided"):
    """These are a plugin's tools, actions and definitions from now on."""
