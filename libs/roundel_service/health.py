"""What every service answers over HTTP, from the moment it starts: health, readiness and metrics."""

import asyncio
import json

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from roundel_contracts.problems import Refused, Unavailable
from roundel_service.runtime import Runtime

_PROBE_SECONDS = 2


def problem_response(refused: Refused) -> Response:
    headers = {"Retry-After": "1"} if refused.status in (429, 503) else {}
    if refused.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return Response(refused.problem.to_bytes(), refused.status, headers, "application/problem+json")


class HealthMiddleware:
    """Serves `/healthz`, `/readyz` and `/metrics`, and passes other requests to the service's `app`, if it has one."""

    def __init__(self, runtime: Runtime, metrics_port: int | None = None) -> None:
        self.app: ASGIApp | None = None
        self.started = False
        self._runtime = runtime
        self._metrics_port = metrics_port

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if self._metrics_port and (scope["path"] == "/metrics") != (scope["server"][1] == self._metrics_port):
                raise Refused(404, "route_not_found", "/metrics, and nothing else, is at ROUNDEL_METRICS_LISTEN.")
            respond = await self._route(scope["path"])
        except Refused as refused:
            respond = problem_response(refused)
        await respond(scope, receive, send)

    async def _route(self, path: str) -> ASGIApp:
        if path == "/healthz":
            return _status("alive")
        if path == "/metrics":
            return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
        if not self.started:
            raise Unavailable("The service is starting, or waiting for Postgres or NATS.", "starting")
        if path == "/readyz":
            await self._require_ready()
            return _status("ready")
        if self.app is None:
            raise Refused(404, "route_not_found", "This service has only /healthz, /readyz and /metrics.")
        return self.app

    async def _require_ready(self) -> None:
        if self._runtime.draining.is_set():
            raise Unavailable("The service is shutting down.", "draining")
        for fault in self._runtime.faults.values():
            raise Unavailable(fault)
        self._runtime.bus.require()
        try:
            await asyncio.wait_for(self._runtime.log.head(), _PROBE_SECONDS)
        except TimeoutError:
            raise Unavailable("Postgres is not answering.", "database_unavailable") from None


def _status(status: str) -> Response:
    return Response(json.dumps({"status": status}), media_type="application/json")
