"""Lets the end of a run's id, as the console shows it, stand for the whole id."""

import re
from urllib.parse import parse_qsl, urlencode

from starlette.types import ASGIApp, Receive, Scope, Send

from roundel_contracts.ids import SHORT_RUN_ID
from roundel_contracts.problems import Refused
from roundel_contracts.requests import CompleteRunId
from roundel_core.error_messages import not_found
from roundel_gateway.routes.parts import ask
from roundel_gateway.visits import Visit

_IN_A_PATH = re.compile(r"/v1/runs/([^/]+)(?:/diff/([^/]+))?")


async def whole_id(visit: Visit, run: str) -> str:
    """Anything but a short id is given back as it is."""
    if not SHORT_RUN_ID.fullmatch(run):
        return run
    found = (await ask(visit, CompleteRunId(workspace=visit.workspace, digits=run))).ids
    if len(found) > 1:
        raise Refused(409, "ambiguous_run", f"{run} could be {' or '.join(found)}. Give the whole id.")
    if not found:
        raise not_found("run", run)
    return found[0]


class ShortIds:
    """Completes the ids in a request's path and in its parameter `run`, so that no route sees a short one there."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        visit, path = scope.get("visit"), scope["path"]
        if visit and (named := _IN_A_PATH.match(path)):
            for group in (2, 1) if named[2] else (1,):
                path = path[: named.start(group)] + await whole_id(visit, named[group]) + path[named.end(group) :]
            scope["path"] = path
        if visit and re.search(rb"(^|&)run=", scope["query_string"]):
            query = parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)
            whole = [(name, await whole_id(visit, value) if name == "run" else value) for name, value in query]
            scope["query_string"] = urlencode(whole).encode()
        await self._app(scope, receive, send)
