"""Shows a review whole: what is asked, what it would change, and who must decide."""

from datetime import datetime

from rich.console import Console
from rich.text import Text

from roundel_cli.terminal.output import local_time, readable, safe
from roundel_contracts.base import Json
from roundel_contracts.reviews import Decision, Review

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_SHOWN_SEPARATELY = ("question", "original", "edit", "earlier", "writes")
_OUTCOMES = {
    "completed": "It succeeded.",
    "failed": "It failed.",
    "unknown": "Nobody knows whether it took effect.",
    "pending": "It had not ended when this was asked.",
    "rejected": "A person rejected it.",
    "edited": "A person edited it, to this.",
}
_REPEAT_LABELS = {"approve": "Run it again", "reject": "Use the earlier result"}


def show(review: Review, console: Console) -> None:
    about = f"  {review.id}, in a run that {safe(review.requested_by)} started"
    console.print(Text.assemble("\n", (safe(review.message), "bold yellow"), (about, "dim")))
    context = review.context
    shown = context.get("arguments", {key: it for key, it in context.items() if key not in _SHOWN_SEPARATELY})
    for name, value in shown.items() if isinstance(shown, dict) else [("arguments", shown)]:
        _field(console, name, value)
    for name, value in context.get("defaults", {}).items():
        if name not in shown:
            _field(console, f"{name} (by default)", value)
    if review.kind == "unknown_outcome" and "output" in context:
        _field(console, "(its result, as a reviewer gave it)", context["output"])
    elif "original" in context:
        _field(console, "(before it was edited)", context["original"])
    if edit := context.get("edit"):
        _field(console, f"(before {edit['by']} edited it, at {edit['step']})", edit["before"])
    if "preview" in context:
        console.print(Text("  (what it would do)", "bold"))
        for line in safe(context["preview"]).split("\n"):
            console.print(Text.assemble(("  │ ", "dim"), (line, _DIFF_COLOURS.get(line[:1], ""))))
    if earlier := context.get("earlier"):
        _earlier_call(console, earlier)
    if writes := context.get("writes"):
        console.print(Text("  Writes so far", "bold underline"))
        for write in writes:
            console.print(f"  - {safe(' '.join(write.split()))}")
    for line in _policy_lines(review):
        console.print(f"  {safe(line)}")


def meaning(review: Review, decision: Decision) -> str:
    """A note to follow a decision's name, where the name alone does not say what it does."""
    return f" ({_REPEAT_LABELS[decision]})" if review.kind == "repeat" and decision in _REPEAT_LABELS else ""


def _earlier_call(console: Console, earlier: dict[str, Json]) -> None:
    when = f", at {local_time(datetime.fromisoformat(earlier['time']))}" if earlier.get("time") else ""
    console.print(Text(f"  The earlier {'value' if earlier['outcome'] == 'edited' else 'call'}", "bold underline"))
    console.print(safe(f"  In {earlier['run']}, step {earlier['step']}{when}. {_OUTCOMES[earlier['outcome']]}"))
    _field(console, "(its arguments)", earlier["arguments"])
    if earlier["outcome"] == "completed":
        _field(console, "(its result)", earlier.get("result"))
    if error := earlier.get("error"):
        _field(console, "(why)" if earlier["outcome"] == "rejected" else "(its error)", error["message"])


def _field(console: Console, name: str, value: Json) -> None:
    first, *more = readable(value).split("\n")
    label = (f"  {safe(' '.join(name.split()))}: ", "bold")
    console.print(Text.assemble(label, "" if more else first))
    for line in (first, *more) if more else ():  # Behind a bar, so that no text can pose as another argument.
        console.print(Text.assemble(("  │ ", "dim"), line))


def _policy_lines(review: Review) -> list[str]:
    policy = review.policy
    needs = [f"{policy.quorum} people"] if policy.quorum > 1 else []
    needs += [f"the role {policy.role}"] if policy.role != "reviewer" else []
    needs += [f"sign-in as a member of {' and '.join(policy.groups)}"] if policy.groups else []
    needs += [f"only {', '.join(policy.approvers)}"] if policy.approvers else []
    needs += (
        [f"not {' or '.join(dict.fromkeys((review.requested_by, *review.barred)))}"] if policy.exclude_requester else []
    )
    lines = [f"Needs {'; '.join(needs)}."] if needs else []
    for vote in review.votes:
        feedback = f": {' '.join(vote.feedback.split())}" if vote.feedback else ""
        lines.append(f"Vote: {vote.decision} by {vote.principal}{f' via {vote.via}' if vote.via else ''}{feedback}")
    if review.expires_at and review.status == "pending":
        lines.append(f"Counts as {policy.on_timeout} at {review.expires_at.astimezone():%F %T}.")
    return lines


def status_line(review: Review) -> str:
    if review.status == "pending":
        return f"{review.id} is still pending, with {len(review.votes)} of {review.policy.quorum} votes."
    return f"{review.id} is {review.status}: {review.decision}." + (f" It made {review.grant}." if review.grant else "")
