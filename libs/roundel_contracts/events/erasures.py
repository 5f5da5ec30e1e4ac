"""The events of an erasure, in a stream of its own. They hold nothing that anyone said."""

from roundel_contracts.base import Contract, omit_empty
from roundel_contracts.conversation import Spent, TotalUsage
from roundel_contracts.events.payload import Payload


def stream_of(run: str) -> str:
    return f"erasure_{run.removeprefix('run_')}"


class Derived(Contract):
    """Something that may hold what the run held, and that its erasure leaves alone."""

    kind: str
    id: str


class ErasureRequested(Payload, type="erasure.requested"):
    """A run's payloads are to go. These figures are all that is kept of them."""

    run: str
    target: str
    usage: TotalUsage
    spent: tuple[Spent, ...] = omit_empty(())
    reviews: tuple[str, ...] = omit_empty(())
    """Their votes go too."""
    grants: tuple[str, ...] = omit_empty(())
    """Those that its approvals made, which stay in force."""
    services: tuple[str, ...]
    """Each must acknowledge it."""


class ErasureAcknowledged(Payload, type="erasure.acknowledged"):
    """A service holds nothing of the run any more. The orchestrator is first, and answers for the log."""

    run: str
    service: str
    derived: tuple[Derived, ...] = ()
