"""Lists the tools."""

from roundel_cli.commands.connecting import connect
from roundel_cli.terminal.output import print_json, print_table
from roundel_values.json_values import shorten


def list_tools(as_json: bool) -> None:
    tools = list(connect().tools())
    if as_json:
        print_json(tools)
        return
    rows = (
        (t.name, t.effect, t.pool or "", ", ".join(t.parameters.get("properties", ())), shorten(t.description, 60))
        for t in tools
    )
    print_table(("TOOL", "EFFECT", "POOL", "ARGUMENTS", "DESCRIPTION"), rows, "No tools.")
