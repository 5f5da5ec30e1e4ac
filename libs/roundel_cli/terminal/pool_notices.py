"""Tells a person that a run waits for a pool with no worker, and what to do about it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from time import monotonic

from roundel import Client, RoundelError
from roundel_cli.terminal.output import print_status
from roundel_contracts.pools import DEFAULT_POOL
from roundel_contracts.views import RunView

_POLL_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 30.0


def notices(run: RunView) -> Iterator[str]:
    for pool in dict.fromkeys(wait.pool for wait in run.waiting_for):
        tools = ", ".join(dict.fromkeys(wait.tool for wait in run.waiting_for if wait.pool == pool))
        command = "roundel serve tools" + ("" if pool == DEFAULT_POOL else f" --pool {pool}")
        yield f"Waiting for a worker of the pool {pool}, to call {tools}. Start one: {command}"


@contextmanager
def watch_for_missing_workers(client: Client, run: str) -> Iterator[Callable[[], None]]:
    """Poll a quiet run, with backoff, since no event reports a missing worker. Yields a callback for each event."""
    done = Event()
    last_event = monotonic()

    def on_event() -> None:
        nonlocal last_event
        last_event = monotonic()

    def watch() -> None:
        last_poll, shown = 0.0, set[str]()
        while not done.wait(_POLL_SECONDS / 4):
            pause = min(max(last_poll - last_event, _POLL_SECONDS), _LONGEST_PAUSE_SECONDS)
            if monotonic() >= max(last_poll, last_event) + pause:
                last_poll = monotonic()
                with suppress(RoundelError):  # Whoever follows the events reports that.
                    current = set(notices(client.runs.get(run)))
                    for notice in sorted(current - shown):
                        print_status(notice)
                    shown = current

    Thread(target=watch, name="roundel-absences", daemon=True).start()
    try:
        yield on_event
    finally:
        done.set()
