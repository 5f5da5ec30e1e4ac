"""Shows a run as it goes: its frames on standard error, and answers as they are written."""

import sys
from collections.abc import Callable
from contextlib import closing

from roundel import Client, Delta, Run
from roundel_cli.terminal import absences, frames, reviewing, showing
from roundel_cli.terminal.output import err, safe
from roundel_contracts.conversation import WITHDRAWN
from roundel_contracts.records import CloudEvent
from roundel_contracts.reviews import Review

QUIET = (
    "handoff.",
    "step.succeeded",
    "step.started",
    "review.requested",
    "tool.held",
    "tool.admitted",
    "strategy.",
    "run.pinned",
)

OnReview = Callable[[Client, Review], object]


class Voice:
    """Writes answers out as they come, one at a time. `last` is the latest that it gave whole."""

    def __init__(self, step: str, *, aloud: bool) -> None:
        self._step, self._aloud = step, aloud
        self._request: int | None = None
        self._written: list[str] = []
        self._mid_line = False
        self.last: str | None = None

    def hear(self, delta: Delta) -> None:
        if self._request is None and delta.offset == 0 and self._heeds(delta.step):
            self._request, self._written = delta.request_seq, []
        if delta.request_seq == self._request:
            if delta.offset == 0 and any(self._written):
                self._withdraw()
            self._write(delta.step, delta.text)

    def finish(self, event: CloudEvent) -> bool:
        """Whether this ends an answer that it has given whole."""
        if event.type == "model.completed" and self._request is None:
            text = event.data["message"]["text"]  # It came too quickly for any delta.
            if text and event.data["message"]["tool_calls"] and self._aloud and event.step == self._step:
                self._request, self._written = event.data["request_seq"], []
        if event.type not in ("model.completed", "model.failed") or event.data["request_seq"] != self._request:
            return False
        self._request = None
        if event.type == "model.completed":
            text = event.data["message"]["text"]
            if text.startswith(written := "".join(self._written)):
                self._write(event.step or "", text[len(written) :])
            elif not event.data["message"]["tool_calls"]:  # Signed calls keep the reasoning in their text.
                self._withdraw()
                self._write(event.step or "", text)
            self.last = text if self._aloud and event.step == self._step else self.last
        self.close()
        return event.type == "model.completed"

    def close(self) -> None:
        """End the line. More may follow."""
        if self._mid_line:
            print(file=self._file, flush=True)
        self._mid_line = False

    def _withdraw(self) -> None:
        self.close()
        print(WITHDRAWN, file=self._file, flush=True)
        self._written = []

    def _heeds(self, step: str) -> bool:
        return err.is_terminal or (self._aloud and step == self._step)

    def _write(self, step: str, text: str) -> None:
        self._file = sys.stdout if self._aloud and step == self._step else sys.stderr
        print(safe(text), end="", file=self._file, flush=True)
        self._written.append(text)
        self._mid_line = not text.endswith("\n") if text else self._mid_line


def follow(
    client: Client, run: Run, on_review: OnReview, *, aloud: bool = False, quiet: tuple[str, ...] = QUIET
) -> str | None:
    """To the run's end. With `aloud`, the target's own answers go to standard output, and the last is returned."""
    voice = Voice(run.target, aloud=aloud)
    with absences.watching(client, run.id) as hear, closing(voice):
        for event in run.stream():
            hear()
            if isinstance(event, Delta):
                if sys.stdout.isatty() or not (aloud and event.step == run.target):  # A pipe gets no drafts.
                    voice.hear(event)
                continue
            if not voice.finish(event) and not event.type.startswith(quiet):
                voice.close()
                err.print(frames.line(frames.of(event), run.created_at))
            if (
                event.type == "review.requested"
                and (review := client.reviews.get(event.data["id"])).status == "pending"
            ):
                voice.close()
                on_review(client, review)
    return voice.last


def usual_way_to_review() -> OnReview:
    return reviewing.ask if sys.stdin.isatty() and sys.stderr.isatty() else _wait


def _wait(client: Client, review: Review) -> None:
    showing.show(review, err)
    reviewing.explain_waiting(review)
