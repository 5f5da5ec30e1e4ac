"""Asks the person at the terminal to decide reviews. A missing answer never approves."""

import sys
import termios
from contextlib import suppress

from roundel import ApiError, Client
from roundel_cli.errors import CommandError
from roundel_cli.terminal.output import err, print_error, print_status
from roundel_cli.terminal.review_display import meaning, show, status_line
from roundel_contracts.base import Json
from roundel_contracts.reviews import Decision, Review
from roundel_values.json_values import BadValue, as_text, parse

_KEYS: dict[str, Decision] = {"a": "approve", "r": "reject", "m": "modify"}


class InboxClosed(BaseException):
    """The person has left the inbox. It is no `Exception`, which `reviews.handle` would log and ignore."""


def inbox(client: Client, *, watch: bool) -> None:
    """Ask about each pending review, fetching it again when its turn comes."""

    def attend(review: Review) -> None:
        if (review := client.reviews.get(review.id)).status == "pending" and not ask(client, review):
            raise InboxClosed

    with suppress(InboxClosed, KeyboardInterrupt):
        if watch:
            print_status("Waiting for reviews. Ctrl-C ends this.")
            client.reviews.handle(attend)
        for review in client.reviews.list(status="pending"):
            attend(review)
        print_status("That is all.")


def ask(client: Client, review: Review) -> bool:
    """Show a review and ask for a decision. Returns false if the terminal's input has ended."""
    show(review, err)
    while True:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the question is no answer to it.
        try:
            voted = _answer(client, review) if review.kind == "question" else _choose(client, review)
        except EOFError:
            print_decide_hint(review)
            return False
        except (ApiError, CommandError) as error:
            print_error(str(error))
            if isinstance(error, CommandError) or error.status == 422:
                continue
            return ask(client, client.reviews.get(review.id)) if error.code == "stale_digest" else True
        if voted is None:
            print_decide_hint(review)
        elif voted.status == "pending" or voted.grant:
            print_status(status_line(voted))
        return True


def _answer(client: Client, review: Review) -> Review | None:
    answer = err.input("Your answer (or nothing, for later): ").strip()
    return client.reviews.decide(review.id, "modify", value=answer, digest=review.digest) if answer else None


def _choose(client: Client, review: Review) -> Review | None:
    choices = ", ".join((f"[{o[0]}]{o[1:]}" if o in _KEYS.values() else o) + meaning(review, o) for o in review.options)
    may_remember = review.kind == "tool_approval" and review.policy.quorum == 1
    if may_remember:
        choices += ", always (in this run)"
    while (word := err.input(f"{choices} or later? ", markup=False).strip().lower()) != "later":
        if word == "always" and may_remember:
            return client.reviews.decide(review.id, "approve", remember="run", digest=review.digest)
        if decision := next((each for each in review.options if each in (word, _KEYS.get(word))), None):
            return _decide(client, review, decision)
    return None


def print_decide_hint(review: Review) -> None:
    how = "modify --value ANSWER" if review.kind == "question" else "approve"
    how += f" --digest {review.digest}" if review.asked_digest else ""
    print_status(f"Waiting for a person. To decide: roundel reviews decide {review.id} {how} (or reject)")
    if review.kind == "repeat":
        print_status(f"Choose approve{meaning(review, 'approve')} or reject{meaning(review, 'reject')}.")


def parse_value(review: Review, text: str) -> Json:
    """Parse a modified value to the type of what it replaces: text stays text."""
    replaced = review.context.get("input", review.context.get("output"))
    if review.value_schema is None and (review.kind == "question" or isinstance(replaced, str)):
        return text
    try:
        return parse(text)
    except BadValue as error:
        if review.value_schema is None and replaced is None:
            return text
        raise CommandError(f"The value is not JSON: {error}.") from None


def _decide(client: Client, review: Review, decision: Decision) -> Review:
    if decision != "modify":
        feedback = err.input("Why? (optional) ").strip() if decision != "approve" else None
        return client.reviews.decide(review.id, decision, feedback=feedback or None, digest=review.digest)
    if review.kind == "tool_approval":
        print_status(f"Now: {as_text(review.context['arguments'])}")
        changes = parse_value(review, err.input("The arguments to change, as JSON: "))
        value = review.context["arguments"] | changes if isinstance(changes, dict) else changes
    else:
        what = (
            "top-up, as JSON" if review.kind == "budget" else "new input" if "input" in review.context else "new result"
        )
        value = parse_value(review, err.input(f"The {what}: "))
    return client.reviews.decide(review.id, decision, value=value, digest=review.digest)
