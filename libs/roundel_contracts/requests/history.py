"""The requests that fork, retry and erase runs, total their usage, and maintain a service."""

from roundel_contracts.access import Caller
from roundel_contracts.console import ServiceHealth
from roundel_contracts.history import Grouping, NewFork, NewRetry, Rebuilt, UsageRow
from roundel_contracts.requests import Done, Request, RunCommand, Started
from roundel_contracts.views import Page


class ForkRun(RunCommand[Started], name="run.fork"):
    """Start a run under this id, from the state of another."""

    caller: Caller
    parent: str
    fork: NewFork
    idempotency_key: str | None = None


class RetryRun(RunCommand[Started], name="run.retry"):
    """Start the retry of `parent`, whose id is `run`, unless that has begun."""

    caller: Caller
    parent: str
    retry: NewRetry


class EraseRun(Request[Done], name="orchestrator.erase_run"):
    """Begin the erasure of a run that has ended."""

    caller: Caller
    run: str


class SumUsage(Request[Page[UsageRow]], name="orchestrator.sum_usage"):
    """Tokens and cost, in the order of what they are grouped by."""

    workspace: str
    by: tuple[Grouping, ...]
    run: str | None = None
    target: str | None = None
    model: str | None = None
    since: str | None = None
    until: str | None = None
    limit: int = 100
    after: int = 0


class RebuildProjections(Request[Page[Rebuilt]], name="upkeep.rebuild_projections"):
    """Fill a service's projections again from the log."""

    service: str

    @property
    def address(self) -> str:
        return upkeep_address(self.service)


class CheckService(Request[ServiceHealth], name="upkeep.check"):
    """Check that a service has a replica. Any of its replicas replies."""

    service: str

    @property
    def address(self) -> str:
        return upkeep_address(self.service)


def upkeep_address(service: str) -> str:
    return f"upkeep-{service}"
