"""What goes with work when it passes to a member."""

from pydantic import Field

from roundel_contracts.activations import FrameworkModel, RequestedStep
from roundel_contracts.base import Contract, Json, omit_empty
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Member


class StepDirectives(Contract):
    """What a strategy asks of a member, besides its input."""

    note: str = omit_empty("")
    """An agent is told this last."""
    ungated: bool = omit_empty(False)
    """Its team's gates are not about this step."""
    may_delegate: bool = omit_empty(False)
    """An answer that only hands work on is not held against any gate. The summing up that follows is."""
    all_tools: bool = omit_empty(False)
    reads_only: bool = omit_empty(False)
    """Nothing in it may call a tool that is not a `read`. It takes over a task after a write."""
    by_model: bool = omit_empty(False)
    """A model chose this step, as a planner or a coordinator does, and no author spelt it out."""
    past: tuple[str, ...] = omit_empty(())
    """The reviews that were not approved, and whose edges for that case lead to this node of a workflow."""
    retry_of: str = omit_empty("")
    """The failed step whose call it makes again, and whose idempotency key it keeps."""
    shared: bool = omit_empty(False)
    """Its input is its system prompt, and so a prefix that all members share."""
    shown: Json = Field(default=None, exclude_if=lambda shown: shown is None)
    """What a `review:` member with nothing before it shows, in place of the team's input."""
    may_retry: bool = omit_empty(False)
    """A `review:` member may send the step before it back. Only a strategy can know that it would be asked again."""
    researches: bool = omit_empty(False)
    """Memory is looked up for it, and a snapshot taken, whatever kind of member it is."""
    guarded_by: tuple[str, ...] = omit_empty(())
    """In a Python workflow, the earlier steps whose reviews guard it. Only the code knows what came before what."""
    asks_first: bool = omit_empty(False)
    """It undoes a write that it shares with another run of the lineage."""
    asked: RequestedStep | None = omit_empty(None)
    """How a Python workflow's code asked for it."""
    own_tool: ToolSpec | None = omit_empty(None)
    """The tool that it calls, if that is a `durable` agent's and so not pinned by name."""
    own_model: FrameworkModel | None = omit_empty(None)
    """Set if it is a model request of a `durable` agent."""
    output_schema: dict[str, Json] | None = Field(default=None, exclude_if=lambda schema: schema is None)
    """What that code wants an agent to answer with, or a reviewer's edit to fit."""
    undoes_saga: int | None = Field(default=None, exclude_if=lambda saga: saga is None)
    """The `ctx.saga()` block whose writes it has compensated."""
    compensates: str = omit_empty("")
    """The `effect` of the write that it undoes."""
    written: Member | None = omit_empty(None)
    """A member that is not one of the team's own, such as a step of a plan."""


class Packet(Contract):
    """What a member is handed, in short and with secrets masked."""

    objective: str
    summary: str
    """Of the earlier outputs that it is given."""
    workspace: str
    workflow: dict[str, str]
    """The `team` that it works in, and that team's `strategy`."""
    memory: tuple[str, ...] = omit_empty(())
    graph: tuple[str, ...] = omit_empty(())
    """What was retrieved for the steps before it."""
    plugin_outputs: dict[str, str] = omit_empty({})
    """Of the plugins' actions before it, by step."""
    constraints: dict[str, Json] = omit_empty({})
    """Its own time, budget and gates."""
    instructions: str = omit_empty("")
    reviewer_notes: str = omit_empty("")
    retry: int = omit_empty(0)
    """How often this work was done before."""
