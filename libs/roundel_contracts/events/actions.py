"""The events of a run's calls of plugins' actions."""

from roundel_contracts.events.payload import Payload
from roundel_contracts.events.run import ToolCompleted, ToolFailed, ToolRequested


class PluginRequested(ToolRequested, type="plugin.requested"):
    """A plugin's action is sent to the tool pipeline, as the tool `PLUGIN.ACTION`."""


class PluginCompleted(ToolCompleted, type="plugin.completed"):
    """The action gave its result."""


class PluginFailed(ToolFailed, type="plugin.failed"):
    """The action ended without a result."""


ACTION_EVENTS: dict[type[Payload], type[Payload]] = {
    ToolRequested: PluginRequested,
    ToolCompleted: PluginCompleted,
    ToolFailed: PluginFailed,
}
