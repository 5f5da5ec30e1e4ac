"""`roundel tools`."""

from typing import Annotated

from typer import Argument

from roundel import ApiError
from roundel_cli.client import connect
from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson, group
from roundel_cli.parsers import parse_arguments
from roundel_cli.terminal.output import print_json, print_table
from roundel_cli.terminal.progress import follow_and_print
from roundel_values.json_values import shorten

app = group()


@app.command("list")
def list_tools(as_json: AsJson = False) -> None:
    """List the tools."""
    tools = list(connect().tools())
    if as_json:
        print_json(tools)
        return
    rows = (
        (t.name, t.effect, t.pool or "", ", ".join(t.parameters.get("properties", ())), shorten(t.description, 60))
        for t in tools
    )
    print_table(("TOOL", "EFFECT", "POOL", "ARGUMENTS", "DESCRIPTION"), rows, "No tools.")


@app.command("call")
def call_tool(
    name: str,
    arguments: Annotated[str, Argument(help="A JSON object, or - for standard input.")] = "{}",
    as_json: AsJson = False,
) -> None:
    """Call a tool, under the same permissions as any run."""
    given = parse_arguments(arguments, '{"expression": "6 * 7"}')
    # The values go in as the run's input, so that a `${…}` in one stays text.
    member = {"tool": name, "args": {key: f"${{input[{nth}]}}" for nth, key in enumerate(given)}}
    client = connect()
    try:
        started = client.runs.start({"name": "call", "strategy": "sequential", "members": [member]}, [*given.values()])
    except ApiError as error:
        raise CommandError(" ".join(flaw.message for flaw in error.problem.errors) or str(error)) from None
    follow_and_print(client, started, as_json=as_json)
