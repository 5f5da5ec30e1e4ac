"""Lists threads, and prints a thread's conversation."""

from itertools import islice

from roundel_cli.commands.connecting import connect
from roundel_cli.terminal.output import local_time, out, print_json, print_table, safe
from roundel_values.json_values import as_text, shorten


def list_threads(limit: int, as_json: bool) -> None:
    threads = list(islice(connect().threads(), limit))
    if as_json:
        print_json(threads)
        return
    rows = ((it.id, it.runs, it.last_run, it.target, it.status, local_time(it.updated_at)) for it in threads)
    print_table(("THREAD", "RUNS", "LAST RUN", "TARGET", "STATUS", "STARTED"), rows, "No threads.")


def show_thread(id: str, as_json: bool) -> None:
    messages = connect().thread(id)
    if as_json:
        print_json(list(messages))
        return
    for message in messages:
        calls = [f"calls {call.name} {as_text(call.arguments)}" for call in message.tool_calls]
        attached = [f"[{each.name or each.type}] {shorten(each.url, 300)}" for each in message.attachments]
        lines = "\n".join(filter(None, [message.text, *attached, *calls])).split("\n")
        out.print(safe(f"{message.source or message.role:>9}: " + "\n           ".join(lines)))
