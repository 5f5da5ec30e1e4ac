"""A batch: one action on all the runs that a filter finds."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, StrictBool, model_validator

from roundel_contracts.base import Contract, Instant, Name
from roundel_contracts.history import NewRetry
from roundel_contracts.ids import RUN_ID
from roundel_contracts.search import RunFilter

BatchAction: TypeAlias = Literal["retry", "cancel", "pause", "resume", "erase"]

MAX_RUNS = 100_000
"""The most runs in one batch."""


class NewBatch(NewRetry):
    action: BatchAction
    filter: RunFilter
    dry_run: StrictBool = False
    """If true, the batch only lists the runs that it would act on."""
    list_all: StrictBool = False
    """If true, a dry run lists all its `runs` instead of the first 100."""
    runs: Annotated[tuple[Name, ...], Field(max_length=MAX_RUNS)] | None = None
    """Limits the batch to these runs, such as those of a dry run. They must still match the filter."""
    per_second: Annotated[float, Field(ge=0.1, le=200, strict=True)] = 50
    """The most runs to act on in a second."""

    @model_validator(mode="after")
    def _fits_its_action(self) -> "NewBatch":
        if self.action != "retry" and (self.latest or self.model):
            raise ValueError("`latest` and `model` go only with the action `retry`.")
        if self.list_all and not self.dry_run:
            raise ValueError("`list_all` goes only with `dry_run`.")
        if wrong := next((run for run in self.runs or () if not RUN_ID.fullmatch(run)), None):
            raise ValueError(f"`runs` takes whole ids of runs, and {wrong} is none.")
        if self.action == "erase" and self.filter == RunFilter() and self.runs is None:
            raise ValueError("This would erase every run. Give a filter, such as `until`.")
        return self


class BatchFailure(Contract):
    """A run for which the action was refused."""

    run: str
    code: str
    message: str


class Batch(Contract):
    id: str | None
    """The batch's id. Null for a dry run, which is not stored."""
    action: BatchAction
    status: Literal["dry_run", "running", "done", "cancelled"]
    total: int
    """How many runs matched the filter when the batch was created, counting only those that the action suits."""
    done: int = 0
    skipped: int = 0
    """How many runs no longer needed the action when their turn came."""
    failed: int = 0
    runs: tuple[str, ...]
    """The ids of the first 100 runs, oldest first. A dry run with `list_all` has them all."""
    failures: tuple[BatchFailure, ...] = ()
    """The first 100 failures."""
    created_by: str
    created_at: Instant
    ended_at: Instant | None = None
