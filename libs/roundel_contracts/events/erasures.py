"""The events of an erasure, which has its own stream. They hold no user data."""

from roundel_contracts.base import Contract, omit_empty
from roundel_contracts.conversation import Spent, TotalUsage
from roundel_contracts.earlier_calls import EarlierCall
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
    calls: tuple[EarlierCall, ...] = omit_empty(())
    """The run's writes and rejected calls, for the write gate: their tools and outcomes, with no values or hashes."""
    requesters: tuple[str, ...] = omit_empty(())
    """Whom `exclude_requester` goes on barring in the run's lineage."""
    shared: tuple[str, ...] = omit_empty(())
    """The effect ids of other runs' writes that the run relied on."""
    forked_from: str | None = omit_empty(None)
    failed_runs: tuple[str, ...] = omit_empty(())
    """The runs of its thread that failed or were cancelled since the last success, up to and including this one."""
    services: tuple[str, ...]
    """The services that must acknowledge the erasure."""


class ErasureAcknowledged(Payload, type="erasure.acknowledged"):
    """A service deleted its copies of the run's data. The orchestrator goes first, and erases the log."""

    run: str
    service: str
    derived: tuple[Derived, ...] = ()
