"""Assigns tool files and MCP servers to pools, and validates the `pools` section of `roundel.yaml`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from roundel_contracts.configuration import Configuration
from roundel_contracts.pools import DEFAULT_POOL, Pool, names_file
from roundel_contracts.problems import Flaw
from roundel_core.error_messages import unknown
from roundel_project.sources import files_in


def tool_files(project: Path, pools: Mapping[str, Pool]) -> dict[Path, str]:
    """The pool of each Python file in `tools/`."""
    return {
        file: next((name for name, pool in pools.items() if pool.has_file(_name(file, project))), DEFAULT_POOL)
        for file in files_in(project, "tools", (".py",))
    }


def is_discoverable(file: Path) -> bool:
    return not file.name.startswith(("_", "test_"))


def pool_of_server(server: str, pools: Mapping[str, Pool]) -> str:
    return next((name for name, pool in pools.items() if server in pool.mcp_servers), DEFAULT_POOL)


def pool_flaws(configuration: Configuration, project: Path) -> Iterator[Flaw]:
    pools = configuration.pools
    files = tool_files(project, pools) if pools else {}
    for name, pool in pools.items():
        here = ("pools", name)
        if name == DEFAULT_POOL:
            yield Flaw.at(here, "This is the name of the pool that has all the other tools. Choose another.")
            continue
        if not (pool.tools or pool.mcp_servers or files_in(project, "workflows", (".py",))):
            yield Flaw.at(here, "This pool would serve nothing. Give it `tools` or `mcp_servers`.")
        for file, owner in files.items():
            if owner != name and pool.has_file(_name(file, project)):
                yield Flaw.at((*here, "tools"), f"{_name(file, project)} is in the pool {owner} too. Keep it in one.")
        for index, server in enumerate(pool.mcp_servers):
            if server not in configuration.mcp_servers:
                yield Flaw.at((*here, "mcp_servers", index), unknown("MCP server", server, configuration.mcp_servers))
            elif (owner := pool_of_server(server, pools)) != name:
                yield Flaw.at((*here, "mcp_servers", index), f"It is in the pool {owner} too. Keep it in one.")
        for index, secret in enumerate(pool.secrets):
            if problem := _shared(secret, configuration):
                yield Flaw.at((*here, "secrets", index), problem)


def missing_files(pools: Mapping[str, Pool], project: Path) -> Iterator[Flaw]:
    """The pools' patterns that match no file. Only `validate` checks this: a worker may lack other pools' files."""
    names = [_name(file, project) for file in files_in(project, "tools", (".py",))]
    for name, pool in pools.items():
        for index, pattern in enumerate(pool.tools):
            if not any(names_file(pattern, each) for each in names):
                yield Flaw.at(("pools", name, "tools", index), unknown("file of tools", pattern, names))


def _shared(secret: str, configuration: Configuration) -> str | None:
    for name, server in configuration.mcp_servers.items():
        pool = configuration.pools.get(pool_of_server(name, configuration.pools))
        if secret in server.secret_names() and not (pool and secret in pool.secrets):
            return f"The MCP server {name} is given it, and is not in this pool. Add it to the pool's `mcp_servers`."
    return None


def _name(file: Path, project: Path) -> str:
    return file.relative_to(project).as_posix()
