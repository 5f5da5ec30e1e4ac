"""Lets pages of the origins in `ROUNDEL_CORS_ORIGINS` call the gateway."""

import re

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from roundel_service.settings import BadSettings

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d{1,5})?/?")
_USUAL_PORTS = {"http": ":80", "https": ":443"}
_EXPOSED = ("Location", "Retry-After", "WWW-Authenticate", "Content-Disposition")


def with_cors(app: ASGIApp, setting: str) -> ASGIApp:
    """Add CORS around `AuthMiddleware`, since a preflight has no key and a page must be able to read an error."""
    origins = [normalize_origin(each) for each in setting.replace(",", " ").split()]
    if not origins:
        return app
    return CORSMiddleware(app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=_EXPOSED)


def normalize_origin(origin: str) -> str:
    if origin == "*":
        return origin
    if not (found := _ORIGIN.fullmatch(origin.lower())):
        remedy = "Give a scheme and a host with no path, such as https://app.example.com, with commas between; or *."
        raise BadSettings(f"ROUNDEL_CORS_ORIGINS: {origin!r} is not an origin. {remedy}")
    scheme, host, port = found.groups("")
    return f"{scheme}://{host}{'' if port == _USUAL_PORTS.get(scheme) else port}"
