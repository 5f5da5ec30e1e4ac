"""The events of a run's calls on the memory service, and on plugins' actions."""

from roundel_contracts.base import Failure, seldom
from roundel_contracts.events.payload import Payload
from roundel_contracts.events.run import ToolCompleted, ToolFailed, ToolRequested
from roundel_contracts.recalling import Passage


class MemoryRequested(Payload, type="memory.requested"):
    """Context is looked up for a step."""

    query: str
    rewrites: tuple[str, ...] = seldom(())
    snapshot: str | None = seldom(None)
    """For a pipeline's researcher: the id of the snapshot that is taken with it."""


class MemoryOutcome(Payload):
    request_seq: int


class MemoryCompleted(MemoryOutcome, type="memory.completed"):
    """What was found. A replay reads it here, and never searches again."""

    passages: tuple[Passage, ...]
    note: str = seldom("")


class MemoryFailed(MemoryOutcome, type="memory.failed"):
    """The look-up failed, which is not the same as finding nothing."""

    error: Failure


class PluginRequested(ToolRequested, type="plugin.requested"):
    """A plugin's action is sent to the tool pipeline, as the tool `PLUGIN.ACTION`."""


class PluginCompleted(ToolCompleted, type="plugin.completed"):
    """The action gave its result."""


class PluginFailed(ToolFailed, type="plugin.failed"):
    """The action ended without a result."""


FOR_AN_ACTION: dict[type[Payload], type[Payload]] = {
    ToolRequested: PluginRequested,
    ToolCompleted: PluginCompleted,
    ToolFailed: PluginFailed,
}
