"""The names in the `expose` of `roundel.yaml` that lead nowhere."""

from collections.abc import Collection, Iterator, Mapping

from roundel_contracts.configuration import Configuration
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.problems import Flaw
from roundel_core.error_messages import unknown
from roundel_project.mcp_servers import may_match_server


def unknown_exposed_tools(configuration: Configuration, tools: Mapping[str, ToolSpec]) -> Iterator[Flaw]:
    for index, name in enumerate(configuration.expose.tools):
        if name in tools and tools[name].in_run:
            yield Flaw.at(("expose", "tools", index), f"Only an agent can call {name}. Expose that agent.")
        elif name not in tools and not may_match_server(configuration.mcp_servers, name):
            yield Flaw.at(("expose", "tools", index), unknown("tool", name, tools))


def unknown_exposed_definitions(configuration: Configuration, names: Collection[str]) -> Iterator[Flaw]:
    """These are only warnings, since a definition may also be stored over HTTP."""
    for index, name in enumerate(configuration.expose.definitions):
        if name not in names:
            message = f"{unknown('definition', name, names)} It is served only where one is stored."
            yield Flaw.at(("expose", "definitions", index), message)
