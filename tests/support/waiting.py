"""Waiting for conditions, never for seconds."""

import time


def until(condition, seconds=45, what=None):
    """The condition's first true value."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > give_up:
            raise AssertionError(f"Still false after {seconds} s: {what or condition}")
        time.sleep(0.03)
    return value
