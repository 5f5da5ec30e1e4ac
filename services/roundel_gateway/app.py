"""The FastAPI application: its routers, exception handlers and OpenAPI document."""

from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from roundel_contracts.problems import Flaw, Problem, Refused
from roundel_core.error_messages import explain, invalid
from roundel_gateway import routes
from roundel_gateway.access import run_tokens
from roundel_gateway.dependencies import RequireRole
from roundel_gateway.middleware import INTERNAL_ERROR
from roundel_service.health import problem_response

_PROBLEM = "application/problem+json"
_WORKSPACE = {
    "name": "X-Workspace-Id",
    "in": "header",
    "description": "By default the key's own workspace, and `default` for the admin key.",
    "schema": {"type": "string"},
}
_ON_BEHALF = {
    "name": "Roundel-On-Behalf-Of",
    "in": "header",
    "description": "The person for whom a key with `can_delegate` acts.",
    "schema": {"type": "string"},
}


class GatewayApp(FastAPI):
    def __init__(self) -> None:
        super().__init__(
            title="Roundel",
            version=version("roundel"),
            summary="A self-hosted, event-sourced runtime for teams of LLM agents.",
            redoc_url=None,
            redirect_slashes=False,
            separate_input_output_schemas=False,
            generate_unique_id_function=lambda route: route.name,
            responses={"default": {"model": Problem, "description": "A refusal."}},
            telemetry={"tracing": False, "metrics": False, "logs": False, "operation_spans": False},
            exception_handlers={
                Refused: _refused,
                RequestValidationError: _not_valid,
                HTTPException: _no_route,
                Exception: _failed,
            },
        )
        # FastAPI tries every route in turn, so the busiest come first.
        for module in sorted(iter_modules(routes.__path__), key=lambda module: module.name != "runs"):
            if router := getattr(import_module(f"{routes.__name__}.{module.name}"), "router", None):
                self.include_router(router)

    def openapi(self) -> dict[str, Any]:
        """The OpenAPI document, with the headers and security schemes that `AuthMiddleware` handles."""
        if self.openapi_schema:
            return self.openapi_schema
        document = super().openapi()
        document["components"]["securitySchemes"] = {
            "key": {"type": "http", "scheme": "bearer"},
            "token": {"type": "apiKey", "in": "query", "name": "token", "description": "Reads one run."},
        }
        document["security"] = [{"key": []}]
        for path in document["paths"].values():
            for operation in path.values():
                operation["parameters"] = [*operation.get("parameters", ()), _WORKSPACE, _ON_BEHALF]
                refusal = operation["responses"]["default"]
                refusal["content"] = {_PROBLEM: {"schema": {"$ref": "#/components/schemas/Problem"}}}
        self._add_roles(document["paths"])
        return document

    def _add_roles(self, paths: dict[str, Any]) -> None:
        for route in iter_route_contexts(self.routes):
            for method in route.methods or ():
                if operation := paths.get(route.path_format or "", {}).get(method.lower()):
                    for needs in (
                        each.call for each in route.dependant.dependencies if isinstance(each.call, RequireRole)
                    ):
                        operation["x-role"] = needs.role
                    if run_tokens.run_read_by(method, route.path_format or ""):
                        operation["security"] = [{"key": []}, {"token": []}]


async def _refused(request: Request, refused: Refused) -> Response:
    return problem_response(refused)


async def _not_valid(request: Request, error: RequestValidationError) -> Response:
    if error.body is None and any(each["loc"] == ("body",) for each in error.errors()):
        return problem_response(invalid("invalid_request", [Flaw.at((), "Send a JSON body.")]))
    body = request.scope["route"].body_field
    model = body.field_info.annotation if body else None
    errors = [
        {**each, "loc": each["loc"][1:] or (each["loc"] if each["type"] != "value_error" else ())}
        for each in error.errors()
    ]
    flaws = explain(errors, model if isinstance(model, type) and issubclass(model, BaseModel) else None)
    return problem_response(invalid("invalid_request", flaws))


async def _no_route(request: Request, error: HTTPException) -> Response:
    code = "method_not_allowed" if error.status_code == 405 else "route_not_found"
    detail = f"There is no route {request.method} {request.scope['path'][:200]}. See /docs."
    response = problem_response(Refused(error.status_code, code, detail))
    response.headers.update(error.headers or {})
    return response


async def _failed(request: Request, error: Exception) -> Response:
    return problem_response(INTERNAL_ERROR)
