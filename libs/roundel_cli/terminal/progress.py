"""Shows a run as it goes: its frames on standard error, and answers as they are written."""

import sys
from collections.abc import Callable
from contextlib import closing

import typer

from roundel import Client, Delta, Run, RunFailed
from roundel_cli.terminal import frames, pool_notices, review_display, review_prompt
from roundel_cli.terminal.output import err, print_json, print_result, print_status, safe
from roundel_contracts.conversation import WITHDRAWN
from roundel_contracts.records import CloudEvent
from roundel_contracts.reviews import Review

_INTERRUPTED = 130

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


class AnswerPrinter:
    """Prints streamed answers, one at a time. `last` is the target's latest answer that it printed whole."""

    def __init__(self, step: str, *, to_stdout: bool) -> None:
        self._step, self._to_stdout = step, to_stdout
        self._request: int | None = None
        self._written: list[str] = []
        self._mid_line = False
        self.last: str | None = None

    def on_delta(self, delta: Delta) -> None:
        if self._request is None and delta.offset == 0 and self._is_shown(delta.step):
            self._request, self._written = delta.request_seq, []
        if delta.request_seq == self._request:
            if delta.offset == 0 and any(self._written):
                self._withdraw()
            self._write(delta.step, delta.text)

    def finish(self, event: CloudEvent) -> bool:
        """Finish the answer that this event ends, if any. Returns true if that answer has been printed whole."""
        if event.type == "model.completed" and self._request is None:
            text = event.data["message"]["text"]  # It came too quickly for any delta.
            if text and event.data["message"]["tool_calls"] and self._to_stdout and event.step == self._step:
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
            self.last = text if self._to_stdout and event.step == self._step else self.last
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

    def _is_shown(self, step: str) -> bool:
        return err.is_terminal or (self._to_stdout and step == self._step)

    def _write(self, step: str, text: str) -> None:
        self._file = sys.stdout if self._to_stdout and step == self._step else sys.stderr
        print(safe(text), end="", file=self._file, flush=True)
        self._written.append(text)
        self._mid_line = not text.endswith("\n") if text else self._mid_line


def follow(
    client: Client, run: Run, on_review: OnReview, *, to_stdout: bool = False, quiet: tuple[str, ...] = QUIET
) -> str | None:
    """Follow a run to its end. With `to_stdout`, print the target's answers there, and return the last."""
    printer = AnswerPrinter(run.target, to_stdout=to_stdout)
    with pool_notices.watch_for_missing_workers(client, run.id) as on_event, closing(printer):
        for event in run.stream():
            on_event()
            if isinstance(event, Delta):
                if sys.stdout.isatty() or not (to_stdout and event.step == run.target):  # A pipe gets no drafts.
                    printer.on_delta(event)
                continue
            if not printer.finish(event) and not event.type.startswith(quiet):
                printer.close()
                err.print(frames.line(frames.of(event), run.created_at))
            if (
                event.type == "review.requested"
                and (review := client.reviews.get(event.data["id"])).status == "pending"
            ):
                printer.close()
                on_review(client, review)
    return printer.last


def default_review_handler() -> OnReview:
    return review_prompt.ask if sys.stdin.isatty() and sys.stderr.isatty() else _wait


def _wait(client: Client, review: Review) -> None:
    review_display.show(review, err)
    review_prompt.print_decide_hint(review)


def _print_output(run: Run) -> None:
    print_result(run.output)


def follow_and_print(
    client: Client, started: Run, *, detach: bool = False, as_json: bool, show: Callable[[Run], None] = _print_output
) -> None:
    """Follow a run that a command started, and print its output. Raises `RunFailed` unless it succeeds."""
    if detach:
        print_json(started) if as_json else print(started.id)
        return
    print_status(started.id)
    try:
        streamed = follow(client, started, default_review_handler(), to_stdout=sys.stdout.isatty() and not as_json)
    except KeyboardInterrupt:
        print_status(f"\nThe run goes on. To stop it: roundel runs cancel {started.id}")
        raise typer.Exit(_INTERRUPTED) from None
    ended = client.runs.get(started.id)
    if as_json:
        print_json(ended)
    elif (ended.status == "succeeded" and (streamed is None or ended.output != streamed)) or _is_failure_report(ended):
        show(ended)
    if ended.status != "succeeded":
        raise RunFailed(ended)


def _is_failure_report(run: Run) -> bool:
    """True if a tool's text failed a gate, and so says why. An agent's text is what the gate holds back."""
    if not (run.error and run.error.code == "gate_failed" and isinstance(run.output, str)):
        return False
    return any(step.path == run.error.step and step.kind == "tool" for step in run.steps)
