# Generated from libs/roundel/resources/signals.py by `make format`. Do not edit.
"""`client.signals`."""

from collections.abc import Iterator

from pydantic import RootModel

from roundel.calls import ApiCall, idempotency_header, path
from roundel.resources.sync.transport import Transport
from roundel_contracts.base import Json
from roundel_contracts.signals import Signal
from roundel_contracts.views import Page

_LIST = ApiCall("GET", "/v1/signals", Page[Signal])


def _send(
    name: str, data: Json, key: str | int | None, run: str | None, idempotency_key: str | None
) -> ApiCall[Signal]:
    body = {"name": name, "data": data, "key": key, "run": run}
    return ApiCall("POST", "/v1/signals", Signal, body=body, headers=idempotency_header(idempotency_key))


class SignalsResource:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def send(
        self,
        name: str,
        data: Json = None,
        *,
        key: str | int | None = None,
        run: str | None = None,
        idempotency_key: str | None = None,
    ) -> Signal:
        """Give a signal to the run that waits for it, or have it kept until one does. Give `key`, `run` or both."""
        return self._transport.send(_send(name, data, key, run, idempotency_key))

    def list(self) -> Iterator[Signal]:
        """List the signals that no run has taken, oldest first."""
        return self._transport.pages(_LIST)

    def delete(self, id: str) -> None:
        """Drop a signal that no run has taken."""
        self._transport.send(ApiCall("DELETE", path("signals", id), RootModel[None]))
