"""The commands on webhooks."""

from typing import Annotated

from typer import Option

from roundel_cli.nouns import AsJson, Limit, noun

webhooks = noun("webhooks", "Send events to other systems.")


@webhooks.command("create")
def create_webhook(
    url: str,
    type: Annotated[list[str] | None, Option(help="Such as 'review.*,run.failed'. By default, all.")] = None,
    after: Annotated[int | None, Option(min=0, help="Begin after this position. By default, now.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send events to URL, and print the secret that signs them this once."""
    from roundel_cli.commands import webhooks

    webhooks.create(url, [each.strip() for given in type or () for each in given.split(",")], after, as_json)


@webhooks.command("list")
def list_webhooks(as_json: AsJson = False) -> None:
    """List the webhooks, and how far each has come."""
    from roundel_cli.commands import webhooks

    webhooks.list_all(as_json)


@webhooks.command("deliveries")
def list_deliveries(webhook: str, limit: Limit = 50, as_json: AsJson = False) -> None:
    """List a webhook's attempts, newest first."""
    from roundel_cli.commands import webhooks

    webhooks.deliveries(webhook, limit, as_json)


@webhooks.command("delete")
def delete_webhook(webhook: str, as_json: AsJson = False) -> None:
    """End a webhook."""
    from roundel_cli.commands import webhooks

    webhooks.delete(webhook, as_json)
