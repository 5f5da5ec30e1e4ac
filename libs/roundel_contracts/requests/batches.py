"""The requests on batches."""

from roundel_contracts.access import Caller
from roundel_contracts.batches import Batch, NewBatch
from roundel_contracts.requests import PageRequest, Request
from roundel_contracts.views import Page


class CreateBatch(Request[Batch], name="orchestrator.create_batch"):
    """Fix a batch's runs, and begin to act on them."""

    caller: Caller
    new: NewBatch
    idempotency_key: str | None = None


class GetBatch(Request[Batch], name="orchestrator.get_batch"):
    """How far a batch has come."""

    workspace: str
    id: str


class ListBatches(Request[Page[Batch]], PageRequest, name="orchestrator.list_batches"):
    """Batches, newest first."""


class CancelBatch(Request[Batch], name="orchestrator.cancel_batch"):
    """Act on no more of a batch's runs."""

    workspace: str
    id: str
