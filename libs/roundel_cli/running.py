"""`roundel run`."""

import sys
from collections.abc import Callable

import typer
from pydantic_core import to_json

from roundel import Client, Run, RunFailed
from roundel_cli import absences, frames, reviewing
from roundel_cli.failing import Stop
from roundel_cli.output import err, print_json, print_result, say
from roundel_contracts.base import Json
from roundel_contracts.reviews import Review
from roundel_contracts.values import BadValue, parse
from roundel_contracts.views import Frame
from roundel_core.timeline.frames import frame
from roundel_project.text import NotText
from roundel_project.text import decode as decode_text

_QUIET = ("handoff.", "step.succeeded", "step.started", "review.requested", "tool.held")
_INTERRUPTED = 130


def run(target: str, input: str | None, as_text: bool, detach: bool, as_json: bool) -> None:
    client = Client(retry_seconds=3)
    started = client.runs.start(target, _input(input, as_text))
    if detach:
        print_json(started) if as_json else print(started.id)
        return
    say(started.id)
    try:
        follow(client, started, reviewing.ask if sys.stdin.isatty() and sys.stderr.isatty() else _wait)
    except KeyboardInterrupt:
        say(f"\nThe run goes on. To stop it: roundel runs cancel {started.id}")
        raise typer.Exit(_INTERRUPTED) from None
    ended = client.runs.get(started.id)
    if as_json:
        print_json(ended)
    elif ended.status == "succeeded":
        print_result(ended.output)
    if ended.status != "succeeded":
        raise RunFailed(ended)


def follow(client: Client, run: Run, on_review: Callable[[Client, Review], None]) -> None:
    """Show a run's progress until it ends, and hand each review that is still pending to `on_review`."""
    with absences.watching(client, run.id) as hear:
        for event in run.events():
            hear()
            if not event.type.startswith(_QUIET):
                told = frame(
                    event.seq, event.time, event.type, event.dataversion, event.step, event.actor, to_json(event.data)
                )
                err.print(frames.line(Frame(**told), run.created_at))
            if (
                event.type == "review.requested"
                and (review := client.reviews.get(event.data["id"])).status == "pending"
            ):
                on_review(client, review)


def _wait(client: Client, review: Review) -> None:
    reviewing.show(review, err)
    reviewing.explain_waiting(review)


def _input(text: str | None, as_text: bool) -> Json:
    if text == "-":
        try:
            text, _ = decode_text(sys.stdin.buffer.read())
        except NotText as error:
            raise Stop(f"Standard input cannot be read. {error}") from None
    if text is None or as_text or not text.lstrip().startswith(("{", "[")):
        return text
    try:
        return parse(text)
    except BadValue as error:
        if text.lstrip().startswith("["):  # As in "[urgent] Refund order 7".
            return text
        raise Stop(f"The input begins like JSON, but is not: {error}. Mend it, or add --text.") from None
