"""The events of an erasure, which has its own stream. They hold no user data."""

from roundel_contracts.base import Contract, omit_empty
from roundel_contracts.conversation import Spent, TotalUsage
from roundel_contracts.events.payload import Payload


def stream_of(run: str) -> str:
    return f"erasure_{run.removeprefix('run_')}"


class Derived(Contract):
    """An object that may hold a copy of the run's data, and that the erasure does not touch."""

    kind: str
    id: str


class ErasureRequested(Payload, type="erasure.requested"):
    """The erasure of a run was requested. Only these facts about its payloads are kept."""

    run: str
    target: str
    usage: TotalUsage
    spent: tuple[Spent, ...] = omit_empty(())
    reviews: tuple[str, ...] = omit_empty(())
    """The run's reviews, whose votes are erased too."""
    grants: tuple[str, ...] = omit_empty(())
    """The grants that the run's approvals created, which stay in force."""
    services: tuple[str, ...]
    """The services that must acknowledge the erasure."""


class ErasureAcknowledged(Payload, type="erasure.acknowledged"):
    """A service deleted its copies of the run's data. The orchestrator goes first, and erases the log."""

    run: str
    service: str
    derived: tuple[Derived, ...] = ()
