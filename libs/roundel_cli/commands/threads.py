"""`roundel threads` and `roundel handoffs`."""

from itertools import islice
from typing import Annotated

from typer import Option

from roundel_cli.client import connect
from roundel_cli.options import AsJson, Limit, group
from roundel_cli.terminal.output import local_time, out, print_json, print_table, safe
from roundel_values.json_values import as_text, shorten

threads_app = group()
handoffs_app = group()


@threads_app.command("list")
def list_threads(limit: Limit = 50, as_json: AsJson = False) -> None:
    """List threads, the latest first."""
    threads = list(islice(connect().threads(), limit))
    if as_json:
        print_json(threads)
        return
    rows = ((it.id, it.runs, it.last_run, it.target, it.status, local_time(it.updated_at)) for it in threads)
    print_table(("THREAD", "RUNS", "LAST RUN", "TARGET", "STATUS", "STARTED"), rows, "No threads.")


@threads_app.command("show")
def show_thread(thread: str, as_json: AsJson = False) -> None:
    """Print a thread's messages."""
    messages = connect().thread(thread)
    if as_json:
        print_json(list(messages))
        return
    for message in messages:
        calls = [f"calls {call.name} {as_text(call.arguments)}" for call in message.tool_calls]
        attached = [f"[{each.name or each.type}] {shorten(each.url, 300)}" for each in message.attachments]
        lines = "\n".join(filter(None, [message.text, *attached, *calls])).split("\n")
        out.print(safe(f"{message.source or message.role:>9}: " + "\n           ".join(lines)))


@handoffs_app.command("list")
def list_handoffs(
    status: Annotated[str | None, Option(help="Such as running, blocked or completed.")] = None,
    run: Annotated[str | None, Option(help="Only this run's.")] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List handoffs, oldest first."""
    handoffs = list(islice(connect().handoffs(status=status, run=run), limit))
    rows = ((each.run, each.source, each.target, each.status, shorten(each.reason, 60)) for each in handoffs)
    print_json(handoffs) if as_json else print_table(("RUN", "FROM", "TO", "STATUS", "WHY"), rows, "No handoffs.")
