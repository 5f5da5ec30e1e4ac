"""The commands on webhooks."""

from itertools import islice

from roundel_cli.commands.connecting import connect
from roundel_cli.terminal.output import out, print_json, print_table, say
from roundel_contracts.webhooks import Webhook


def create(url: str, types: list[str], after: int | None, as_json: bool) -> None:
    webhook = connect().webhooks.create(url, types, after=after)
    if as_json:
        print_json(webhook)
        return
    say(f"{webhook.id} is made. The secret that verifies its signatures is shown this once:")
    print(webhook.secret)


def list_all(as_json: bool) -> None:
    webhooks = list(connect().webhooks.list())
    if as_json:
        print_json(webhooks)
        return
    rows = ((w.id, w.url, ",".join(w.types) or "*", w.created_by, w.position, _trouble(w)) for w in webhooks)
    print_table(("WEBHOOK", "URL", "TYPES", "BY", "POSITION", "TROUBLE"), rows, "No webhooks.")


def deliveries(id: str, limit: int, as_json: bool) -> None:
    found = list(islice(connect().webhooks.deliveries(id), limit))
    if as_json:
        print_json(found)
        return
    rows = (
        (f"{d.at.astimezone():%F %T}", d.position, d.type, d.attempt, d.duration_ms, d.error or d.status) for d in found
    )
    print_table(("AT", "POSITION", "TYPE", "ATTEMPT", "MS", "OUTCOME"), rows, "Nothing has been sent yet.")


def delete(id: str, as_json: bool) -> None:
    connect().webhooks.delete(id)
    print_json({"id": id, "deleted": True}) if as_json else out.print(f"{id} is deleted.")


def _trouble(webhook: Webhook) -> str:
    again = f"at {webhook.retry_at.astimezone():%T}" if webhook.retry_at else "now"
    return f"attempt {webhook.failures} failed; again {again}" if webhook.failures else ""
