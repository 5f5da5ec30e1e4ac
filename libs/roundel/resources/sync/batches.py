# Generated from libs/roundel/resources/batches.py by `make format`. Do not edit.
"""`client.batches`."""

from collections.abc import Iterator, Sequence
from time import monotonic, sleep
from typing import Unpack

from roundel.calls import ApiCall, IdempotentCall, idempotency_header, path
from roundel.resources.options import RunFilters, filter_query
from roundel.resources.sync.transport import Transport
from roundel_contracts.batches import Batch, BatchAction
from roundel_contracts.views import Page

_POLL_SECONDS = 0.25


class BatchesResource:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def create(
        self,
        action: BatchAction,
        *,
        dry_run: bool = False,
        list_all: bool = False,
        runs: Sequence[str] | None = None,
        per_second: float | None = None,
        latest: bool = False,
        model: str | None = None,
        idempotency_key: str | None = None,
        **filters: Unpack[RunFilters],
    ) -> Batch:
        """Act on all the runs that `runs.list` finds now with these filters. `latest` and `model` are a retry's.

        To act on no more than was seen, give as `runs` those of a `dry_run` with `list_all`.
        """
        body = {"action": action, "filter": filter_query(filters), "dry_run": dry_run, "latest": latest, "model": model}
        among = {"list_all": list_all, "runs": None if runs is None else [*runs]}
        rate = {} if per_second is None else {"per_second": per_second}
        return self._transport.send(
            ApiCall(
                "POST",
                "/v1/batches",
                Batch,
                body={**body, **among, **rate},
                headers=idempotency_header(idempotency_key),
            )
        )

    def get(self, id: str) -> Batch:
        """Fetch a batch, with its progress."""
        return self._transport.send(ApiCall("GET", path("batches", id), Batch))

    def wait(self, id: str, timeout: float | None = None) -> Batch:
        """Return the batch once it has ended. The retries that it started may still run. Raises `TimeoutError`."""
        began = monotonic()
        while True:
            batch = self.get(id)
            if batch.status != "running":
                return batch
            if timeout is not None and monotonic() - began >= timeout:
                raise TimeoutError(f"The batch {id} is still running.")
            sleep(_POLL_SECONDS)

    def list(self) -> Iterator[Batch]:
        """List batches, newest first."""
        return self._transport.pages(ApiCall("GET", "/v1/batches", Page[Batch]))

    def cancel(self, id: str) -> Batch:
        """Stop a batch from acting on any more runs."""
        return self._transport.send(IdempotentCall("POST", path("batches", id, "/cancel"), Batch))
