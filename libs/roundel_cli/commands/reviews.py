"""`roundel reviews` and `roundel grants`."""

import sys
from enum import StrEnum
from itertools import islice
from typing import Annotated, cast

import typer
from typer import Argument, Option

from roundel_cli.client import connect
from roundel_cli.options import AsJson, Limit, OfRun, group
from roundel_cli.terminal import review_display, review_prompt
from roundel_cli.terminal.output import local_time, out, print_json, print_table, print_warning
from roundel_contracts.grants import Scope
from roundel_values.json_values import as_text, shorten

reviews_app = group(no_args_is_help=False)
grants_app = group()


class DecisionChoice(StrEnum):
    approve = "approve"
    reject = "reject"
    retry = "retry"
    modify = "modify"
    abort = "abort"


@reviews_app.callback(invoke_without_command=True)
def _inbox(
    context: typer.Context,
    watch: Annotated[bool, Option("--watch", help="On a terminal, wait for more.")] = False,
    as_json: AsJson = False,
) -> None:
    if context.invoked_subcommand:
        return
    if not as_json and all(each.isatty() for each in (sys.stdin, sys.stdout, sys.stderr)):
        review_prompt.inbox(connect(), watch=watch)
    elif watch:
        raise typer.BadParameter("it needs a terminal, and no --json.", param_hint="--watch")
    else:
        list_reviews(as_json=as_json)


@reviews_app.command("list")
def list_reviews(
    status: Annotated[str, Option(help="pending, decided, expired, withdrawn or all.")] = "pending",
    run: OfRun = None,
    decidable_by: Annotated[str | None, Option(help="me, or a member: only those that wait for their vote.")] = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """List reviews, oldest first."""
    wanted = None if status == "all" else status
    reviews = list(islice(connect().reviews.list(status=wanted, run=run, decidable_by=decidable_by), limit))
    if as_json:
        print_json(reviews)
        return
    rows = (
        (r.id, r.run, r.decision or r.status, shorten(f"{r.message} {as_text(r.context.get('arguments', ''))}", 90))
        for r in reviews
    )
    print_table(("REVIEW", "RUN", "STATUS", "QUESTION"), rows, f"No {wanted + ' ' if wanted else ''}reviews.")


@reviews_app.command("show")
def show_review(review: str, as_json: AsJson = False) -> None:
    """Show what a review asks."""
    found = connect().reviews.get(review)
    if as_json:
        print_json(found)
        return
    review_display.show(found, out)
    options = ", ".join(option + review_display.meaning(found, option) for option in found.options)
    out.print(f"\n{found.status.capitalize()}. Options: {options}. Run: {found.run}")
    out.print(f"Digest: {found.digest}")


@reviews_app.command("decide")
def decide_review(
    review: str,
    decision: Annotated[DecisionChoice, Argument(case_sensitive=False)],
    feedback: Annotated[str | None, Option(help="Why. The agent is told.")] = None,
    value: Annotated[str | None, Option(help="For modify: all the arguments as JSON, or the new output.")] = None,
    remember: Annotated[str | None, Option(help="With approve: run or workspace. It makes a grant.")] = None,
    digest: Annotated[str | None, Option(help="As `show` gave it. The vote is refused if it has changed.")] = None,
    as_json: AsJson = False,
) -> None:
    """Decide a review."""
    reviews = connect().reviews
    changed = None if value is None else review_prompt.parse_value(reviews.get(review), value)
    voted = reviews.decide(
        review, decision.value, feedback=feedback, value=changed, remember=cast(Scope, remember), digest=digest
    )
    print_json(voted) if as_json else out.print(review_display.status_line(voted))
    if remember and not voted.grant:
        print_warning("Nothing was remembered: a grant never stands in for a quorum.")


@grants_app.command("list")
def list_grants(as_json: AsJson = False) -> None:
    """List the grants that are in force."""
    grants = list(connect().grants.list())
    if as_json:
        print_json(grants)
        return
    rows = (
        (g.id, g.tool, g.run if g.scope == "run" else g.scope, g.granted_by, local_time(g.expires_at)) for g in grants
    )
    print_table(("GRANT", "TOOL", "FOR", "BY", "UNTIL"), rows, "No grants.")


@grants_app.command("revoke")
def revoke_grant(grant: str, as_json: AsJson = False) -> None:
    """End a grant."""
    revoked = connect().grants.revoke(grant)
    print_json(revoked) if as_json else out.print(f"{revoked.id} is revoked.")
