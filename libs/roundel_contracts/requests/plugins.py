"""The commands and queries of the plugins service, and those that it sends to the orchestrator."""

from typing import Literal

from roundel_contracts.access import Caller
from roundel_contracts.base import Contract, Json
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import DefinitionKind
from roundel_contracts.events.installations import Provision
from roundel_contracts.manifests import Permission
from roundel_contracts.plugins import Bundle, BundleKind, Dependents, Installed, Installing, Plugin
from roundel_contracts.requests import Done, Request, RunCommand, Started
from roundel_contracts.tool_calls import CallTool
from roundel_contracts.views import NewRun, Page

WAIT_SECONDS = 30
"""How long a call may wait for a process, in addition to its own timeout."""


class PageByName(Contract):
    workspace: str
    limit: int = 100
    after: str = ""


class ById(Contract):
    caller: Caller
    id: str


class Archive(Contract):
    base64: str


class ListPlugins(Request[Page[Plugin]], PageByName, name="plugins.list"):
    """The installed, available and invalid plugins, by id."""


class GetPlugin(Request[Plugin], ById, name="plugins.get"):
    """One plugin."""


class GetDependents(Request[Dependents], ById, name="plugins.get_dependents"):
    """The definitions, schedules and hooks that need an installed plugin."""


class UploadPlugin(Request[Plugin], name="plugins.upload"):
    """Install or upgrade the plugin in an archive."""

    caller: Caller
    archive: Archive
    options: Installing


class SwitchPlugin(Request[Plugin], ById, name="plugins.switch"):
    """Enable, disable or uninstall a plugin."""

    to: Literal["enabled", "disabled", "uninstalled"]


class GrantPlugin(Request[Plugin], ById, name="plugins.grant"):
    """Replace a plugin's grants."""

    grants: tuple[Permission, ...]


class ListPluginTools(Request[Page[ToolSpec]], name="plugins.list_tools"):
    """The tools of a workspace's enabled plugins."""

    workspace: str
    with_actions: bool = False


class Found(Contract):
    spec: ToolSpec
    digest: str
    timeout_seconds: float


class FindFunction(Request[Found], name="plugins.find"):
    """An enabled plugin's tool or action, as it is now."""

    workspace: str
    plugin: str
    tool: str


class Executed(Contract):
    status: Literal["ok", "blocked", "error", "skipped", "unknown"]
    output: Json = None
    reason: str = ""


class ExecuteFunction(Request[Executed], name="plugins.execute"):
    """Run a call that the tool pipeline has admitted. If it is refused, and not with 500, it did not begin."""

    call: CallTool
    digest: str
    """The hash of the plugin's version for which the call was authorized."""


class ListBundles(Request[Page[Bundle]], PageByName, name="plugins.list_bundles"):
    """The marketplace, by id."""


class GetBundle(Request[Bundle], ById, name="plugins.get_bundle"):
    """One bundle."""


class ImportBundle(Request[Bundle], name="plugins.import_bundle"):
    """Add an archive to the workspace's marketplace."""

    caller: Caller
    archive: Archive
    check_only: bool = False


class ExportBundle(Request[Archive], ById, name="plugins.export_bundle"):
    """Pack an installed plugin, a stored team or workflow, or a bundle of the marketplace."""

    kind: BundleKind | None = None


class InstallBundle(Request[Installed], ById, name="plugins.install_bundle"):
    """Install a bundle of the marketplace."""

    options: Installing
    only_a_plugin: bool = False


class CloneBundle(Request[Installed], ById, name="plugins.clone_bundle"):
    """Copy a bundle under another id."""

    to: str


class DeleteBundle(Request[Done], ById, name="plugins.delete_bundle"):
    """Take an imported bundle out of the marketplace."""


class Provide(Request[Done], name="orchestrator.provide"):
    """Replace all that a plugin provides to a workspace. A `revision` older than the last is ignored."""

    caller: Caller
    provision: Provision
    documents: tuple[dict[str, Json], ...] = ()
    check_only: bool = False


class FindDependents(Request[Dependents], name="orchestrator.find_dependents"):
    """The definitions, schedules and hooks that need what a plugin provides, whether or not it is enabled now."""

    workspace: str
    provision: Provision


class StartForPlugin(RunCommand[Started], name="run.start_for_plugin"):
    """Start a run for a plugin's call in `parent`, from whose log come the person, the limits and the depth."""

    caller: Caller
    parent: str
    step: str
    plugin: str
    new: NewRun
    kinds: tuple[DefinitionKind, ...]
    """The kinds of definition that the target may be."""
    only_reading: bool
