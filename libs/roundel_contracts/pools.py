"""Pools: groups of workers with their own tools, dependencies and secrets."""

from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator

from roundel_contracts.base import StrictContract, VariableName
from roundel_contracts.tool_calls import QUEUE

DEFAULT_POOL = "default"
"""The pool of the built-in tools, and of every tool that no other pool lists."""
ALL_POOLS = "*"


def _in_tools(pattern: str) -> str:
    parts = [part for part in pattern.replace("\\", "/").split("/") if part not in ("", ".")]
    if not parts or parts[0].lower() != "tools" or ".." in parts:
        raise ValueError("Name a file, a folder or a glob in tools/, such as tools/payments.py.")
    return "/".join(parts)


class Pool(StrictContract):
    tools: tuple[Annotated[str, AfterValidator(_in_tools)], ...] = ()
    """Files, folders or globs in `tools/`. No other pool's workers import them."""
    mcp_servers: tuple[str, ...] = ()
    """The names of the pool's MCP servers. No other pool's workers connect to them."""
    secrets: tuple[VariableName, ...] = ()
    """Environment variables that only this pool's tools may read."""

    def has_file(self, name: str) -> bool:
        return any(names_file(pattern, name) for pattern in self.tools)


def names_file(pattern: str, name: str) -> bool:
    """Whether a pool's pattern matches the file `name`, which is relative to the project."""
    pattern, name = pattern.lower(), name.lower()
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")


def queue_of(pool: str) -> str:
    return QUEUE if pool == DEFAULT_POOL else f"{QUEUE}-{pool}"


def address_of(pool: str) -> str:
    return f"pool-{pool}"
