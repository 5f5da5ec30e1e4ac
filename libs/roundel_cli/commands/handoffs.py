"""Lists handoffs."""

from itertools import islice

from roundel_cli.commands.connecting import connect
from roundel_cli.terminal.output import print_json, print_table
from roundel_values.json_values import shorten


def list_handoffs(status: str | None, run: str | None, limit: int, as_json: bool) -> None:
    handoffs = list(islice(connect().handoffs(status=status, run=run), limit))
    rows = ((each.run, each.source, each.target, each.status, shorten(each.reason, 60)) for each in handoffs)
    print_json(handoffs) if as_json else print_table(("RUN", "FROM", "TO", "STATUS", "WHY"), rows, "No handoffs.")
