"""The events of a workspace's installations of plugins, and of what they provide."""

from roundel_contracts.base import Contract, Json, seldom
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.events.payload import Payload
from roundel_contracts.manifests import Manifest, Permission


class OfInstallation(Payload):
    plugin: str


class PluginInstalled(OfInstallation, type="installation.installed"):
    """A plugin was installed, or upgraded. Its code is kept under `digest`."""

    manifest: Manifest
    digest: str
    grants: tuple[Permission, ...]
    definitions: tuple[dict[str, Json], ...] = ()


class PluginGranted(OfInstallation, type="installation.granted"):
    """These are a plugin's grants from now on."""

    grants: tuple[Permission, ...]


class PluginEnabled(OfInstallation, type="installation.enabled"):
    """A plugin can be used."""


class PluginDisabled(OfInstallation, type="installation.disabled"):
    """A plugin can no longer be used. It keeps its grants and its values."""

    reason: str | None = seldom(None)


class PluginUninstalled(OfInstallation, type="installation.uninstalled"):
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
