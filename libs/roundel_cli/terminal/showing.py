"""Shows a review whole: what is asked, what it would change, and who must decide."""

from rich.console import Console
from rich.text import Text

from roundel_cli.terminal.output import readable, safe
from roundel_contracts.base import Json
from roundel_contracts.reviews import Review

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def show(review: Review, console: Console) -> None:
    about = f"  {review.id}, in a run that {safe(review.requested_by)} started"
    console.print(Text.assemble("\n", (safe(review.message), "bold yellow"), (about, "dim")))
    context = review.context
    shown = context.get("arguments", {key: it for key, it in context.items() if key not in ("question", "original")})
    for name, value in shown.items() if isinstance(shown, dict) else [("arguments", shown)]:
        _field(console, name, value)
    for name, value in context.get("defaults", {}).items():
        if name not in shown:
            _field(console, f"{name} (by default)", value)
    if "original" in context:
        _field(console, "(before it was edited)", context["original"])
    if "preview" in context:
        console.print(Text("  (what it would do)", "bold"))
        for line in safe(context["preview"]).split("\n"):
            console.print(Text.assemble(("  │ ", "dim"), (line, _DIFF_COLOURS.get(line[:1], ""))))
    for line in _terms(review):
        console.print(f"  {safe(line)}")


def _field(console: Console, name: str, value: Json) -> None:
    first, *more = readable(value).split("\n")
    label = (f"  {safe(' '.join(name.split()))}: ", "bold")
    console.print(Text.assemble(label, "" if more else first))
    for line in (first, *more) if more else ():  # Behind a bar, so that no text can pose as another argument.
        console.print(Text.assemble(("  │ ", "dim"), line))


def _terms(review: Review) -> list[str]:
    policy = review.policy
    needs = [f"{policy.quorum} people"] if policy.quorum > 1 else []
    needs += [f"the role {policy.role}"] if policy.role != "reviewer" else []
    needs += [f"only {', '.join(policy.approvers)}"] if policy.approvers else []
    needs += [f"not {review.requested_by}"] if policy.exclude_requester else []
    lines = [f"{'A retry needs' if review.kind == 'unknown_outcome' else 'Needs'} {'; '.join(needs)}."] if needs else []
    for vote in review.votes:
        feedback = f": {' '.join(vote.feedback.split())}" if vote.feedback else ""
        lines.append(f"Vote: {vote.decision} by {vote.principal}{f' via {vote.via}' if vote.via else ''}{feedback}")
    if review.expires_at and review.status == "pending":
        lines.append(f"Counts as {policy.on_timeout} at {review.expires_at.astimezone():%F %T}.")
    return lines


def standing(review: Review) -> str:
    if review.status == "pending":
        return f"{review.id} is still pending, with {len(review.votes)} of {review.policy.quorum} votes."
    return f"{review.id} is {review.status}: {review.decision}." + (f" It made {review.grant}." if review.grant else "")
