"""The sections of `roundel.yaml` that govern the built-in tools."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from roundel_contracts.base import BaseUrl, Seconds, StrictContract, VariableName
from roundel_contracts.models import BreakerConfig

_WITH_PORT = re.compile(r"(?:\[(.+)\]|([^:]+))(?::(\d{1,5}))?")
_HOST = re.compile(r"([a-z0-9_-]+\.)*[a-z_][a-z0-9_-]*")


class Destination(NamedTuple):
    """An entry of `http.allow`."""

    place: str | IPv4Network | IPv6Network
    port: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = _WITH_PORT.fullmatch(text)
        place, port = (parts[1] or parts[2], int(parts[3]) if parts[3] else None) if parts else (text, None)
        if port is None or 0 < port < 65536:
            if _HOST.fullmatch(name := place.lower().removesuffix(".")):
                return cls(name, port)
            try:
                return cls(ip_network(place), port)
            except ValueError:
                pass
        raise ValueError("give a host, an address or a network, such as wiki.internal, 127.0.0.1:8080 or 10.1.0.0/16")


def _a_destination(text: str) -> str:
    Destination.parse(text)
    return text


class HttpConfig(StrictContract):
    """Settings of the `http_request` tool."""

    allow: tuple[Annotated[str, AfterValidator(_a_destination)], ...] = ()
    """The private hosts, addresses and networks that may be reached, each with an optional port."""
    timeout_seconds: Seconds = 30
    """The timeout of a whole request, including its redirects."""
    max_bytes: Annotated[int, Field(gt=0, strict=True)] = 2 * 1024 * 1024
    """How much of a response's body is kept, after decompression."""
    breaker: BreakerConfig = Field(default_factory=BreakerConfig)
    """The circuit breaker, of which each workspace has one for each server."""


class WebSearchConfig(StrictContract):
    backend: Literal["searxng", "brave"]
    base_url: BaseUrl | None = None
    """The back end's URL, which need not be listed under `http.allow`."""
    api_key_env: VariableName | None = None
    """The environment variable that holds the key."""
    breaker: BreakerConfig = Field(default_factory=BreakerConfig)

    @model_validator(mode="after")
    def _has_what_its_backend_needs(self) -> Self:
        needed = "base_url" if self.backend == "searxng" else "api_key_env"
        if getattr(self, needed) is None:
            raise ValueError(f"the back end {self.backend} needs `{needed}`. Add it")
        return self


class SandboxConfig(StrictContract):
    """Settings of the sandbox in which `shell` and `python_repl` run."""

    required: bool = True
    """If false, and no sandbox works on the machine, code runs unconfined, with all the rights of the tools service."""
    timeout_seconds: Seconds = 60
    memory_mb: Annotated[int, Field(ge=32, strict=True)] = 1024
    """The memory limit of all of a call's processes together."""
    processes: Annotated[int, Field(ge=4, strict=True)] = 128
    """The most processes and threads together."""
    disk_mb: Annotated[int, Field(gt=0, strict=True)] = 256
    """The size of each temporary folder. These are kept in memory."""
    output_bytes: Annotated[int, Field(ge=100, strict=True)] = 20_000
    """How much is kept of standard output, and of standard error: the start and the end."""
