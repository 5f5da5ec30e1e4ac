"""The fixture's clock, which jumps from one timer to the next whenever no run has anything else to do."""

import socket
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from threading import Lock

from roundel_contracts.clock import ClockReading, ClockRequest

_POLL_SECONDS = 0.01


class Clock:
    """The clock of a test's Roundel. Between skips, it runs as any clock does."""

    def __init__(self, channel: socket.socket) -> None:
        self.auto_skip = True
        """Whether time skips while the test waits for a run. It is true again for each test."""
        self._channel = channel
        self._answers = channel.makefile("rb")
        self._lock = Lock()
        self._unanswered = 0

    def now(self) -> datetime:
        return self._read().now

    def skip(self, duration: timedelta | float, *, timeout: float = 60) -> None:
        """Let so much time pass, and return once the runs have done all that was due in it.

        Raises `TimeoutError` after `timeout` real seconds, as when a tool never returns.
        """
        duration = duration if isinstance(duration, timedelta) else timedelta(seconds=duration)
        if duration < timedelta():
            raise ValueError(f"Time cannot be skipped by {duration.total_seconds()} seconds: it only goes forward.")
        deadline = time.monotonic() + timeout
        reading = self._settled(self._read(), deadline)
        end = reading.now + duration
        while reading.now < end:
            reading = self._settled(self._read(min(reading.due or end, end), reading.head), deadline)

    def skip_until(self, done: Callable[[], bool], held: Callable[[], bool], timeout: float | None) -> None:
        """Skip from timer to timer, but not while `held`. Returns when `done`, or after `timeout` real seconds."""
        deadline = None if timeout is None else time.monotonic() + timeout
        if not self.auto_skip:
            return
        reading = self._read()
        while self.auto_skip and not done() and (deadline is None or time.monotonic() < deadline):
            if reading.due and not reading.busy and not held():
                reading = self._read(reading.due, reading.head)
            else:
                time.sleep(_POLL_SECONDS)
                reading = self._read()

    def close(self) -> None:
        self._answers.close()

    def _settled(self, reading: ClockReading, deadline: float) -> ClockReading:
        while reading.busy:
            if time.monotonic() > deadline:
                raise TimeoutError(f"Time is not skipped while there is work under way: {', '.join(reading.busy)}.")
            time.sleep(_POLL_SECONDS)
            reading = self._read()
        return reading

    def _read(self, skip_to: datetime | None = None, head: int | None = None) -> ClockReading:
        with self._lock:
            self._channel.sendall(ClockRequest(skip_to=skip_to, head=head).to_bytes() + b"\n")
            self._unanswered += 1
            while self._unanswered:  # A test that was interrupted here has left its answer unread.
                if not (line := self._answers.readline()):
                    raise RuntimeError("The fixture's `roundel dev` has stopped. See roundel.log in pytest's folder.")
                self._unanswered -= 1
        return ClockReading.from_bytes(line)
