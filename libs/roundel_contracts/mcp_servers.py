"""MCP servers: as the operator configures them, and the names that their tools get."""

import hashlib
import re
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, Field

from roundel_contracts.base import NAME_PATTERN, Seconds, StrictContract
from roundel_contracts.conversation import Effect
from roundel_contracts.models import BreakerConfig

SEPARATOR = "__"

VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
_NO_SECRETS = {"HOME", "LANG", "LOGNAME", "PATH", "PWD", "SHELL", "TERM", "TMPDIR", "TZ", "USER"}
"""Variables that are never secrets. Scrubbing them would ruin every path and name in a result."""
_BY_CAUTION: tuple[Effect, ...] = ("write", "idempotent", "read")


def _a_server_name(name: str) -> str:
    """Some providers refuse a tool whose name begins with a digit."""
    if len(name) > 40 or not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*", name):
        raise ValueError("Use 1 to 40 letters and digits, a letter first, with a single '_' or '-' between words.")
    return name


ServerName = Annotated[str, AfterValidator(_a_server_name)]


class McpServer(StrictContract):
    """An MCP server, with either `command` or `url`. Any text may hold `${VARIABLE}` or `${VARIABLE:-default}`."""

    command: str | None = None
    """The program of a server that speaks over standard input and output."""
    args: tuple[str, ...] = ()
    env: dict[str, str] = Field(default_factory=dict)
    """The server's environment variables. It inherits only HOME, LOGNAME, PATH, SHELL, TERM and USER."""
    cwd: str = "."
    """The server's working folder, relative to the project."""
    url: str | None = None
    """The URL of a server that speaks Streamable HTTP."""
    headers: dict[str, str] = Field(default_factory=dict)
    timeout_seconds: Seconds | None = None
    """The timeout of one call. By default, ROUNDEL_TOOL_SECONDS."""
    start_seconds: Seconds = 60
    """The timeout for starting the server and listing its tools."""
    check_seconds: Seconds = 30
    """The interval at which the tools are listed again, which also detects a hung server."""
    effects: dict[str, Effect] = Field(default_factory=dict)
    """The effect of each tool, by name or glob. An unlisted tool is a write, whatever the server declares."""
    breaker: BreakerConfig = Field(default_factory=BreakerConfig)
    """The circuit breaker, of which each tool has its own."""

    def effect_of(self, *names: str) -> Effect:
        """The effect of the tool with these names. An exact name beats a glob, and the most cautious glob wins."""
        exact = {self.effects[name] for name in names if name in self.effects}
        found = exact or {effect for glob, effect in self.effects.items() if any(fnmatchcase(n, glob) for n in names)}
        return min(found, key=_BY_CAUTION.index, default="write")

    def secret_names(self) -> set[str]:
        """The environment variables whose values are passed to the server."""
        return {found[1] for text in self.passed_texts() for found in VARIABLE.finditer(text)} - _NO_SECRETS

    def optional_names(self) -> set[str]:
        return {found[1] for text in self.passed_texts() for found in VARIABLE.finditer(text) if found[2] is not None}

    def passed_texts(self) -> tuple[str, ...]:
        return (*self.args, *self.env.values(), self.url or "", *self.headers.values())


def tool_name(server: str, own_name: str) -> str:
    """The name `SERVER__TOOL`. A name that must be altered ends in a hash, so that it depends on no other tool."""
    name = f"{server}{SEPARATOR}{own_name}"
    if re.fullmatch(NAME_PATTERN, name):
        return name
    digest = hashlib.sha256(own_name.encode(errors="replace")).hexdigest()
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:55]}_{digest[:8]}"
