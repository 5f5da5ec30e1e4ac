"""`roundel webhooks`."""

from itertools import islice
from typing import Annotated

from typer import Option

from roundel_cli.client import connect
from roundel_cli.options import AsJson, Limit, group
from roundel_cli.terminal.output import out, print_json, print_status, print_table
from roundel_contracts.webhooks import Webhook

app = group()


@app.command("create")
def create_webhook(
    url: str,
    type: Annotated[list[str] | None, Option(help="Such as 'review.*,run.failed'. By default, all.")] = None,
    after: Annotated[int | None, Option(min=0, help="Begin after this position. By default, now.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send events to URL, and print the secret that signs them this once."""
    types = [each.strip() for given in type or () for each in given.split(",")]
    webhook = connect().webhooks.create(url, types, after=after)
    if as_json:
        print_json(webhook)
        return
    print_status(f"{webhook.id} is made. The secret that verifies its signatures is shown this once:")
    print(webhook.secret)


@app.command("list")
def list_webhooks(as_json: AsJson = False) -> None:
    """List the webhooks, and how far each has come."""
    webhooks = list(connect().webhooks.list())
    if as_json:
        print_json(webhooks)
        return
    rows = ((w.id, w.url, ",".join(w.types) or "*", w.created_by, w.position, _trouble(w)) for w in webhooks)
    print_table(("WEBHOOK", "URL", "TYPES", "BY", "POSITION", "TROUBLE"), rows, "No webhooks.")


@app.command("deliveries")
def list_deliveries(webhook: str, limit: Limit = 50, as_json: AsJson = False) -> None:
    """List a webhook's attempts, newest first."""
    found = list(islice(connect().webhooks.deliveries(webhook), limit))
    if as_json:
        print_json(found)
        return
    rows = (
        (f"{d.at.astimezone():%F %T}", d.position, d.type, d.attempt, d.duration_ms, d.error or d.status) for d in found
    )
    print_table(("AT", "POSITION", "TYPE", "ATTEMPT", "MS", "OUTCOME"), rows, "Nothing has been sent yet.")


@app.command("delete")
def delete_webhook(webhook: str, as_json: AsJson = False) -> None:
    """End a webhook."""
    connect().webhooks.delete(webhook)
    print_json({"id": webhook, "deleted": True}) if as_json else out.print(f"{webhook} is deleted.")


def _trouble(webhook: Webhook) -> str:
    again = f"at {webhook.retry_at.astimezone():%T}" if webhook.retry_at else "now"
    return f"attempt {webhook.failures} failed; again {again}" if webhook.failures else ""
