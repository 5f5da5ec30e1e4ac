"""Lists, shows and decides reviews."""

from itertools import islice
from typing import cast

from roundel_cli.commands.connecting import connect
from roundel_cli.terminal import reviewing, showing
from roundel_cli.terminal.output import out, print_json, print_table, warn
from roundel_contracts.grants import Scope
from roundel_contracts.reviews import Decision
from roundel_values.json_values import as_text, shorten


def list_reviews(status: str | None, run: str | None, decidable_by: str | None, limit: int, as_json: bool) -> None:
    reviews = list(islice(connect().reviews.list(status=status, run=run, decidable_by=decidable_by), limit))
    if as_json:
        print_json(reviews)
        return
    rows = (
        (r.id, r.run, r.decision or r.status, shorten(f"{r.message} {as_text(r.context.get('arguments', ''))}", 90))
        for r in reviews
    )
    print_table(("REVIEW", "RUN", "STATUS", "QUESTION"), rows, f"No {status + ' ' if status else ''}reviews.")


def show_review(id: str, as_json: bool) -> None:
    review = connect().reviews.get(id)
    if as_json:
        print_json(review)
        return
    showing.show(review, out)
    options = ", ".join(option + showing.meaning(review, option) for option in review.options)
    out.print(f"\n{review.status.capitalize()}. Options: {options}. Run: {review.run}")
    out.print(f"Digest: {review.digest}")


def decide_review(
    id: str,
    decision: str,
    feedback: str | None,
    value: str | None,
    remember: str | None,
    digest: str | None,
    as_json: bool,
) -> None:
    reviews = connect().reviews
    changed = None if value is None else reviewing.value_for(reviews.get(id), value)
    review = reviews.decide(
        id, cast(Decision, decision), feedback=feedback, value=changed, remember=cast(Scope, remember), digest=digest
    )
    print_json(review) if as_json else out.print(showing.standing(review))
    if remember and not review.grant:
        warn("Nothing was remembered: a grant never stands in for a quorum.")
