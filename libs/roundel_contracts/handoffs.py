"""The directives and the context that a member receives with its work."""

from pydantic import Field

from roundel_contracts.activations import FrameworkModel, RequestedStep
from roundel_contracts.base import Contract, Json, omit_empty
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Member


class StepDirectives(Contract):
    """A strategy's instructions for a member's step, besides its input."""

    note: str = omit_empty("")
    """A note that ends an agent's task."""
    ungated: bool = omit_empty(False)
    """True if the team's gates do not apply to this step."""
    may_delegate: bool = omit_empty(False)
    """True if gates skip an answer that only delegates work, and check the later summary instead."""
    all_tools: bool = omit_empty(False)
    reads_only: bool = omit_empty(False)
    """True if the step may call only `read` tools, because it takes over a task after a write."""
    by_model: bool = omit_empty(False)
    """True if a model, such as a planner or a coordinator, chose this step."""
    past: tuple[str, ...] = omit_empty(())
    """The unapproved reviews whose rejection edges lead to this node of a workflow."""
    retry_of: str = omit_empty("")
    """The failed step whose call this step repeats, with the same idempotency key."""
    shared: bool = omit_empty(False)
    """True if the input goes into the system prompt, as a prefix that all members share."""
    shown: Json = Field(default=None, exclude_if=lambda shown: shown is None)
    """The value that a `review:` member with no earlier step shows, instead of the team's input."""
    may_retry: bool = omit_empty(False)
    """True if a `review:` member may send the previous step back. Only the strategy knows if it would ask again."""
    researches: bool = omit_empty(False)
    """True if the step gets a memory look-up and a snapshot, whatever kind of member it is."""
    guarded_by: tuple[str, ...] = omit_empty(())
    """The earlier steps of a Python workflow whose reviews guard this step. Only the code knows their order."""
    asks_first: bool = omit_empty(False)
    """True if the step undoes a write that another run of the lineage shares, so that a person must approve."""
    asked: RequestedStep | None = omit_empty(None)
    """The request of the Python workflow that started the step."""
    own_tool: ToolSpec | None = omit_empty(None)
    """The tool to call, if it belongs to a `durable` agent and so is not pinned by name."""
    own_model: FrameworkModel | None = omit_empty(None)
    """The model, if the step is a `durable` agent's model request."""
    output_schema: dict[str, Json] | None = Field(default=None, exclude_if=lambda schema: schema is None)
    """The JSON Schema that a Python workflow set for an agent's answer or a reviewer's edit."""
    undoes_saga: int | None = Field(default=None, exclude_if=lambda saga: saga is None)
    """The `ctx.saga()` block whose writes the step compensates."""
    compensates: str = omit_empty("")
    """The `effect` of the write that the step undoes."""
    written: Member | None = omit_empty(None)
    """An ad hoc member that is not in the team's definition, such as a step of a plan."""


class Packet(Contract):
    """A summary of the context that a member receives, with secrets masked."""

    objective: str
    summary: str
    """A summary of the earlier outputs that the member receives."""
    workspace: str
    workflow: dict[str, str]
    """The member's `team`, and that team's `strategy`."""
    memory: tuple[str, ...] = omit_empty(())
    graph: tuple[str, ...] = omit_empty(())
    """The graph passages retrieved for earlier steps, as `memory` has the other passages."""
    plugin_outputs: dict[str, str] = omit_empty({})
    """The outputs of earlier plugin actions, by step."""
    constraints: dict[str, Json] = omit_empty({})
    """The member's own timeout, budget and gates."""
    instructions: str = omit_empty("")
    reviewer_notes: str = omit_empty("")
    retry: int = omit_empty(0)
    """How often this work was done before."""
