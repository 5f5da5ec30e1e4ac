"""Reads `.mcp.json`, and checks what can be checked of MCP servers without starting them."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from roundel_contracts.base import Json
from roundel_contracts.configuration import Configuration
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Agent
from roundel_contracts.mcp_servers import SEPARATOR, VARIABLE, McpServer, tool_name
from roundel_contracts.problems import Flaw
from roundel_core.error_messages import explain
from roundel_core.members import walk_members
from roundel_core.validation import parse
from roundel_project.findings import FileFinding, UnreadableSource
from roundel_project.sources import Source, entries, read_text
from roundel_project.yaml_parser import YamlDocument, read_yaml
from roundel_values.masking import names_a_secret

MCP_FILE = ".mcp.json"

_STANDARD_KEYS = ("command", "args", "env", "cwd", "url", "headers")
_TEXT_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_TEXT_OR_LAST_COMMA = re.compile(r'("(?:[^"\\\n]|\\.)*")|,(?=\s*[]}])')
_IN_A_URL_OR_OPTION = re.compile(r"://[^/:@\s]*:([^/@\s]+)@|(?:key|token|secret|password)=([^&\s]+)", re.IGNORECASE)
_GLOB = re.compile(r"[*?[]")


def with_mcp_file(
    configuration: Configuration, source: Source, project: Path
) -> tuple[Configuration, list[FileFinding]]:
    """Add the servers of `.mcp.json`. An entry in `roundel.yaml` without `command` or `url` extends its namesake."""
    servers, findings = _read_file(project)
    unreadable = bool(findings)
    for name, server in configuration.mcp_servers.items():
        if name in servers and not (server.command or server.url):
            server = servers[name].model_copy(update={key: getattr(server, key) for key in server.model_fields_set})
        servers[name] = server
        if not unreadable:
            findings += source.locate(flaw.under("mcp_servers", name) for flaw in _flaws(server))
    return configuration.model_copy(update={"mcp_servers": servers}), findings


def _read_file(project: Path) -> tuple[dict[str, McpServer], list[FileFinding]]:
    if not (files := entries(project, MCP_FILE)):
        return {}, []
    try:
        listed, document = _listed(read_text(files[0]))
    except UnreadableSource as error:
        return {}, [FileFinding(files[0].name, error.line, "", str(error))]
    servers: dict[str, McpServer] = {}
    flaws: list[Flaw] = []
    for written, entry in listed.items():
        if isinstance(entry, dict):
            if entry.get("disabled"):
                continue
            # Other clients' keys, such as `autoApprove`, grant nothing here.
            entry = {key: entry[key] for key in _STANDARD_KEYS if entry.get(key) is not None}
        name = re.sub(r"[^A-Za-z0-9]{2,}|[^A-Za-z0-9_-]", "_", written).strip("_-")
        name = (f"mcp-{name}" if name[:1].isdigit() else name)[:40].strip("_-")
        try:
            server = McpServer.model_validate(entry)
            found = list(_flaws(server))
            if not name or servers.setdefault(name, server) is not server:
                found.append(Flaw.at((), "Give this server a name of its own, in ASCII letters and digits."))
        except ValidationError as error:
            found = explain(error.errors(), McpServer)
        flaws += (flaw.under("mcpServers", written) for flaw in found)
    return servers, Source(files[0].name, document).locate(flaws)


def _listed(text: str) -> tuple[dict[str, Json], YamlDocument]:
    """Parse `.mcp.json`, allowing comments and trailing commas. The YAML document only provides line numbers."""
    for pattern in (_TEXT_OR_COMMENT, _TEXT_OR_LAST_COMMA):
        text = pattern.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    try:
        value = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        reason, line = getattr(error, "msg", "it is too deep or long"), getattr(error, "lineno", 1)
        raise UnreadableSource(f"This is not JSON: {reason}.", line) from None
    listed = value.get("mcpServers", None if value else {}) if isinstance(value, dict) else None
    if not isinstance(listed, dict):
        raise UnreadableSource('Put the servers under "mcpServers", each by its name.')
    with suppress(UnreadableSource):
        return listed, read_yaml(text.replace("\t", " "))
    return listed, YamlDocument()


def _flaws(server: McpServer) -> Iterator[Flaw]:
    if bool(server.command) == bool(server.url):
        yield Flaw.at((), "Give either `command`, to start a server, or `url`, to reach one.")
        return
    if server.url and not server.url.startswith(("http://", "https://", "${")):
        yield Flaw.at(("url",), "Give a URL that begins with http:// or https://.")
    for key in ("args", "env") if server.url else ("headers",):
        if getattr(server, key):
            yield Flaw.at((key,), f"This goes with `{'command' if server.url else 'url'}`. Remove it.")


def written_secrets(server: McpServer) -> Iterator[str]:
    """The keys that are written in a server's entry itself, as they often are in files for other clients."""
    for name, text in (*server.env.items(), *server.headers.items()):
        if (names_a_secret(name) or name.upper().endswith("KEY")) and not VARIABLE.search(text):
            yield from (text, text.rpartition(" ")[2])  # With and without "Bearer".
    for found in (found for text in server.passed_texts() for found in _IN_A_URL_OR_OPTION.finditer(text)):
        if "${" not in (secret := found[1] or found[2]):
            yield secret


def with_variables(server: McpServer, variables: Mapping[str, str]) -> McpServer:
    """The server with its variables expanded. Raises `KeyError` for one that is unset and has no default."""

    def fill(text: str) -> str:
        return VARIABLE.sub(lambda m: variables[m[1]] if m[2] is None else variables.get(m[1]) or m[2], text)

    return server.model_copy(
        update={
            "command": server.command and fill(server.command),
            "args": tuple(map(fill, server.args)),
            "env": {name: fill(text) for name, text in server.env.items()},
            "cwd": fill(server.cwd),
            "url": server.url and fill(server.url),
            "headers": {name: fill(text) for name, text in server.headers.items()},
        }
    )


def may_match_server(servers: Collection[str], pattern: str) -> bool:
    """Whether a name or a glob could match a tool of one of these servers."""
    start, *rest = _GLOB.split(pattern, 1)
    if not rest:
        server, _, own_name = pattern.partition(SEPARATOR)
        return server in servers and bool(own_name) and tool_name(server, own_name) == pattern
    prefixes = [f"{server}{SEPARATOR}" for server in servers]
    return "." not in pattern and any(start.startswith(prefix) or prefix.startswith(start) for prefix in prefixes)


def assumed_tool_specs(servers: Collection[str], documents: Iterable[Json]) -> dict[str, ToolSpec]:
    """Specs for the MCP tools that these definitions name, assumed to accept the arguments given to them."""
    given: dict[str, dict[str, Json]] = {}
    for definition, _ in map(parse, documents if servers else ()):
        for name in definition.tools if isinstance(definition, Agent) else ():
            given.setdefault(name, {})
        for _, member in walk_members(definition) if definition else ():
            given.setdefault(member.tool or "", {}).update(dict.fromkeys(member.args or (), True))
    return {
        name: ToolSpec(name=name, description="", parameters={"properties": arguments}, effect="write")
        for name, arguments in given.items()
        if may_match_server(servers, name) and not _GLOB.search(name.replace("*", ""))
    }
