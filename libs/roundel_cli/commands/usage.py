"""`roundel usage`."""

from typing import Annotated, cast

from typer import Option

from roundel_cli.client import connect
from roundel_cli.options import AsJson, OfRun, Target
from roundel_cli.terminal.output import print_json, print_table
from roundel_contracts.history import Grouping


def usage(
    by: Annotated[str, Option(help="Of run, target, model and day, with commas between.")] = "day,model",
    run: OfRun = None,
    target: Target = None,
    model: Annotated[str | None, Option(help="Only calls of this model.")] = None,
    since: Annotated[str | None, Option(help="The first day, in UTC, such as 2030-01-31.")] = None,
    until: Annotated[str | None, Option(help="The last day.")] = None,
    as_json: AsJson = False,
) -> None:
    keys = cast(list[Grouping], by.lower().replace(",", " ").split())
    found = list(connect().usage(keys, run=run, target=target, model=model, since=since, until=until))
    if as_json:
        print_json(found)
        return
    rows = (
        (*(getattr(it, key) for key in keys), it.calls, it.input_tokens, it.output_tokens, it.cached_tokens,
         f"{it.cost_usd:.4f}" + (f" and {it.unpriced} unpriced" if it.unpriced else ""))
        for it in found
    )  # fmt: skip
    print_table((*map(str.upper, keys), "CALLS", "INPUT", "OUTPUT", "CACHED", "USD"), rows, "No model calls.")
