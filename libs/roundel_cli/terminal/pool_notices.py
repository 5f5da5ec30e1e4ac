"""Tells a person that a run waits for a pool with no worker, and what to do about it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from time import monotonic

from roundel import Client, RoundelError
from roundel_cli.terminal.output import print_status
from roundel_contracts.pools import DEFAULT_POOL
from roundel_contracts.views import RunView

_LOOK_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 30.0


def notices(run: RunView) -> Iterator[str]:
    for pool in dict.fromkeys(wait.pool for wait in run.waiting_for):
        tools = ", ".join(dict.fromkeys(wait.tool for wait in run.waiting_for if wait.pool == pool))
        command = "roundel serve tools" + ("" if pool == DEFAULT_POOL else f" --pool {pool}")
        yield f"Waiting for a worker of the pool {pool}, to call {tools}. Start one: {command}"


@contextmanager
def watching(client: Client, run: str) -> Iterator[Callable[[], None]]:
    """No event tells of such a wait, so a quiet run is looked at, less and less often. Gives what to call on news."""
    done = Event()
    heard = monotonic()

    def hear() -> None:
        nonlocal heard
        heard = monotonic()

    def watch() -> None:
        looked, said = 0.0, set[str]()
        while not done.wait(_LOOK_SECONDS / 4):
            pause = min(max(looked - heard, _LOOK_SECONDS), _LONGEST_PAUSE_SECONDS)
            if monotonic() >= max(looked, heard) + pause:
                looked = monotonic()
                with suppress(RoundelError):  # Whoever follows the events reports that.
                    current = set(notices(client.runs.get(run)))
                    for notice in sorted(current - said):
                        print_status(notice)
                    said = current

    Thread(target=watch, name="roundel-absences", daemon=True).start()
    try:
        yield hear
    finally:
        done.set()
