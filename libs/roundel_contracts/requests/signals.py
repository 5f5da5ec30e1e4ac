"""The commands and queries on signals."""

from roundel_contracts.access import Caller
from roundel_contracts.requests import Done, Request, RunCommand
from roundel_contracts.signals import NewSignal, Signal
from roundel_contracts.views import Page


class SendSignal(Request[Signal], name="orchestrator.send_signal"):
    """Keep a signal, and offer it to the runs that wait for it."""

    caller: Caller
    new: NewSignal
    idempotency_key: str | None = None
    any_body: bool = False
    """True if the key alone makes a repeat, as for a provider's redelivery, whose body may differ."""


class ListSignals(Request[Page[Signal]], name="orchestrator.list_signals"):
    """The signals that no run has taken, oldest first."""

    workspace: str
    limit: int = 100
    after: int = 0


class DeleteSignal(Request[Done], name="orchestrator.delete_signal"):
    """Drop a signal that no run has taken."""

    workspace: str
    id: str


class TakeSignals(RunCommand[Done], name="orchestrator.take_signals"):
    """Have a run take the kept signals that it waits for."""
