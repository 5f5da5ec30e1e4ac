"""The commands on the log's events, and on its projections."""

from typing import Annotated

from typer import Option

from roundel_cli.nouns import AsJson, noun

events = noun("events", "Follow the workspace's log.")
projections = noun("projections", "Rebuild what the services derive from the log.")


@events.command("tail")
def tail_events(
    type: Annotated[str | None, Option(help="Only these types, such as 'review.*,run.failed'.")] = None,
    after: Annotated[int | None, Option(min=0, help="Begin after this position, and not at the end.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Stop after so many.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print events as they happen. With --json, one CloudEvent a line."""
    from roundel_cli.commands import timelines

    timelines.tail(type, after, limit, as_json)


@projections.command("rebuild")
def rebuild_projections(
    service: Annotated[str | None, Option(help="By default, each that is running.")] = None, as_json: AsJson = False
) -> None:
    """Fill the projections again from the log, while Roundel runs. It takes the admin key."""
    from roundel_cli.commands import history

    history.rebuild(service, as_json)
