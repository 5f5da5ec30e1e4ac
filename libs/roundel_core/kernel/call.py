"""The state of one tool call."""

from dataclasses import dataclass
from typing import Literal

from roundel_contracts.base import Instant, Json
from roundel_contracts.conversation import Stage, ToolMessage, ToolSpec
from roundel_contracts.earlier_calls import EarlierCall
from roundel_contracts.events import run as e
from roundel_contracts.reviews import Approval
from roundel_core.packed import Unpacked
from roundel_core.tool_calls import call_identity


@dataclass(slots=True)
class Call:
    """One tool call, from when it is wanted until it has its one outcome."""

    effect: str
    key: str
    """The idempotency key: its effect, or that of the first attempt of its step."""
    tool: str
    id: str
    """What the model calls it."""
    held_arguments: Json
    spec: ToolSpec | None
    """None if the step has no such tool."""
    status: Literal["ready", "requested", "asking", "admitted", "done"] = "ready"
    request_seq: int | None = None
    check_only: bool = False
    approval: Approval | None = None
    review: str | None = None
    """The review that it waits for, or whose verdict it has yet to act on."""
    modified: bool = False
    doubtful: bool = False
    """True if Postgres was restored under the run, so that the call may have been made already."""
    stages: tuple[Stage, ...] = ()
    """The stages that admitted a call which the run carries out itself."""
    child: str | None = None
    """The sub-agent that it started."""
    outcome: e.ToolCompleted | e.ToolFailed | None = None
    reply: ToolMessage | None = None
    precedent: EarlierCall | None = None
    """In a fork: this very call, as the parent made it."""
    inherited: bool = False
    """In a fork: True if it had its outcome in the parent."""
    earlier: EarlierCall | None = None
    """The call because of which the write gate has a person asked."""
    spellings: tuple[str, ...] = ()
    """The identities that it has had, once they were needed."""
    edited_from: tuple[str, ...] = ()
    """Those that it had before a person changed its arguments."""
    validated: bool = False
    """True if a worker has said what the identity of its arguments is."""
    rejected: dict[str, Json] | None = None
    """What its open request asks the worker to validate besides. See `ToolRequested`."""
    may_repeat: bool = False
    """True if a person has it run although it is a repeat."""
    retry_of: Instant | None = None
    """If the member's own `retries` make it again: when the gate last let it through."""
    despite_doubt: bool = False
    """True if a person has it run although a call of its tool has no known outcome."""
    arguments = Unpacked[Json]()

    @property
    def writes(self) -> bool:
        return self.spec is not None and self.spec.effect != "read"

    @property
    def in_run(self) -> bool:
        return self.spec is not None and self.spec.in_run

    @property
    def adopted(self) -> str | None:
        """The effect whose outcome this call has, if that is no news in this run."""
        return (self.outcome and self.outcome.adopted) or (self.effect if self.inherited else None)

    @property
    def identities(self) -> tuple[str, ...]:
        """What makes another call the same: as this was asked for, and as it was validated. The last is today's."""
        if not self.spellings and self.spec:
            self.spellings = (call_identity(self.spec, self.arguments),)
        return self.spellings

    def also_known_as(self, identity: str) -> None:
        self.spellings = (*(each for each in self.identities if each != identity), identity)

    def is_same_as(self, earlier: EarlierCall) -> bool:
        return not set(self.identities).isdisjoint(earlier.identities)
