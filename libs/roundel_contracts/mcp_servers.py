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
"""Scrubbing these would wreck every path and name in a result."""
_BY_CAUTION: tuple[Effect, ...] = ("write", "idempotent", "read")


def _a_server_name(name: str) -> str:
    """Some providers refuse a tool whose name begins with a digit."""
    if len(name) > 40 or not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*", name):
        raise ValueError("Use 1 to 40 letters and digits, a letter first, with a single '_' or '-' between words.")
    return name


ServerName = Annotated[str, AfterValidator(_a_server_name)]


class McpServer(StrictContract):
    """Give `command` or `url`. Any text may hold `${VARIABLE}` or `${VARIABLE:-default}`."""

    command: str | None = None
    """The program of a server that speaks over standard input and output."""
    args: tuple[str, ...] = ()
    env: dict[str, str] = Field(default_factory=dict)
    """Besides these it gets only HOME, LOGNAME, PATH, SHELL, TERM and USER."""
    cwd: str = "."
    """From the project folder."""
    url: str | None = None
    """Of a server that speaks Streamable HTTP."""
    headers: dict[str, str] = Field(default_factory=dict)
    timeout_seconds: Seconds | None = None
    """For one call. By default, ROUNDEL_TOOL_SECONDS."""
    start_seconds: Seconds = 60
    """To start and list its tools."""
    check_seconds: Seconds = 30
    """How often its tools are listed again, which also shows whether it hangs."""
    effects: dict[str, Effect] = Field(default_factory=dict)
    """By the tool's name or a glob. A tool that is not listed is a write, whatever the server says of it."""
    breaker: BreakerConfig = Field(default_factory=BreakerConfig)
    """Each tool has its own."""

    def effect_of(self, *names: str) -> Effect:
        """A tool's own name says more than a glob does. Of several globs, the most cautious counts."""
        exact = {self.effects[name] for name in names if name in self.effects}
        found = exact or {effect for glob, effect in self.effects.items() if any(fnmatchcase(n, glob) for n in names)}
        return min(found, key=_BY_CAUTION.index, default="write")

    def secret_names(self) -> set[str]:
        """The variables that it is passed."""
        return {found[1] for text in self.passed_texts() for found in VARIABLE.finditer(text)} - _NO_SECRETS

    def optional_names(self) -> set[str]:
        return {found[1] for text in self.passed_texts() for found in VARIABLE.finditer(text) if found[2] is not None}

    def passed_texts(self) -> tuple[str, ...]:
        return (*self.args, *self.env.values(), self.url or "", *self.headers.values())


def tool_name(server: str, own_name: str) -> str:
    """`SERVER__TOOL`. One that has to be altered ends in a digest, so that it depends on no other tool's name."""
    name = f"{server}{SEPARATOR}{own_name}"
    if re.fullmatch(NAME_PATTERN, name):
        return name
    digest = hashlib.sha256(own_name.encode(errors="replace")).hexdigest()
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:55]}_{digest[:8]}"
