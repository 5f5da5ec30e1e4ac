"""Shows a review whole, and asks the person at the terminal for a decision. No answer is ever a yes."""

import sys
import termios

from rich.console import Console
from rich.text import Text

from roundel import ApiError, Client
from roundel_cli.failing import Stop
from roundel_cli.output import complain, err, readable, safe, say
from roundel_contracts.base import Json
from roundel_contracts.reviews import Decision, Review
from roundel_contracts.values import BadValue, as_text, parse

_KEYS: dict[str, Decision] = {"a": "approve", "r": "reject", "m": "modify"}


def show(review: Review, console: Console) -> None:
    console.print(Text.assemble("\n", (safe(review.message), "bold yellow"), (f"  {review.id}", "dim")))
    shown = review.context.get("arguments", {k: v for k, v in review.context.items() if k != "question"})
    defaults = {f"{name} (by default)": value for name, value in review.context.get("defaults", {}).items()}
    for name, value in [*shown.items(), *defaults.items()] if isinstance(shown, dict) else [("arguments", shown)]:
        first, *more = readable(value).split("\n")
        label = (f"  {safe(' '.join(name.split()))}: ", "bold")
        if not more:
            console.print(Text.assemble(label, first))
            continue
        console.print(Text.assemble(label))
        for line in (first, *more):  # Behind a bar, so that no text can pose as another argument.
            console.print(Text.assemble(("  │ ", "dim"), line))
    if review.expires_at:
        console.print(f"  Counts as {review.policy.on_timeout} at {review.expires_at.astimezone():%F %T}.")


def ask(client: Client, review: Review) -> None:
    show(review, err)
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the question is no answer to it.
    choices = ", ".join(f"[{o[0]}]{o[1:]}" if o in _KEYS.values() else o for o in review.options)
    while True:
        try:
            if review.kind == "question":
                if answer := err.input("Your answer (or nothing, for later): ").strip():
                    client.reviews.decide(review.id, "modify", value=answer, digest=review.digest)
                    return
                break
            word = err.input(f"{choices} or later? ", markup=False).strip().lower()
            decision = next((each for each in review.options if each in (word, _KEYS.get(word))), None)
            if word == "later":
                break
            if decision:
                _decide(client, review, decision)
                return
        except EOFError:
            break
        except (ApiError, Stop) as error:
            complain(str(error))
            if isinstance(error, ApiError) and error.status != 422:
                return
    explain_waiting(review)


def explain_waiting(review: Review) -> None:
    how = "modify --value ANSWER" if review.kind == "question" else "approve"
    say(f"Waiting for a person. To decide: roundel reviews decide {review.id} {how} (or reject)")


def value_for(review: Review, text: str) -> Json:
    """A modified value has the type of what it replaces: text stays text."""
    if review.kind == "question" or isinstance(review.context.get("output"), str):
        return text
    try:
        return parse(text)
    except BadValue as error:
        if review.kind == "unknown_outcome":
            return text
        raise Stop(f"The value is not JSON: {error}.") from None


def _decide(client: Client, review: Review, decision: Decision) -> None:
    if decision != "modify":
        feedback = err.input("Why? (optional) ").strip() if decision in ("reject", "abort") else None
        client.reviews.decide(review.id, decision, feedback=feedback or None, digest=review.digest)
        return
    if review.kind == "tool_approval":
        say(f"Now: {as_text(review.context['arguments'])}")
        changes = value_for(review, err.input("The arguments to change, as JSON: "))
        value = review.context["arguments"] | changes if isinstance(changes, dict) else changes
    else:
        value = value_for(review, err.input("The top-up, as JSON: " if review.kind == "budget" else "The new result: "))
    client.reviews.decide(review.id, decision, value=value, digest=review.digest)
