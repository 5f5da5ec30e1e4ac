"""W3C trace context. A run keeps the trace of the request that began it, on every event, message and log line."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import sha256

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")

_current: ContextVar[tuple[str, str, str]] = ContextVar("trace", default=("", "", ""))


def is_traceparent(text: str) -> bool:
    return bool(_TRACEPARENT.fullmatch(text))


def new_traceparent(traceparent: str | None) -> str:
    """Return the context of a new span in the caller's trace, or in a new trace if the caller's is not valid."""
    if traceparent and is_traceparent(traceparent):
        return f"{traceparent[:36]}{os.urandom(8).hex()}{traceparent[52:]}"
    ids = os.urandom(24).hex()
    return f"00-{ids[:32]}-{ids[32:]}-01"


def step_traceparent(traceparent: str, run: str, step: str = "") -> str:
    """Return the context of a run's or a step's span. It is a hash, so every service computes the same one."""
    return traceparent and f"{traceparent[:36]}{sha256(f'{run} {step}'.encode()).hexdigest()[:16]}{traceparent[52:]}"


def current() -> str:
    return _current.get()[0]


@contextmanager
def use_span(traceparent: str) -> Iterator[None]:
    token = _current.set((traceparent, *_current.get()[1:]))
    try:
        yield
    finally:
        _current.reset(token)


def set_context(traceparent: str, run: str = "", step: str = "") -> None:
    """Set the trace, run and step of the current task, for its logs and requests."""
    _current.set((traceparent, run, step))


def log_fields() -> dict[str, str]:
    traceparent, run, step = _current.get()
    fields = {"trace_id": traceparent[3:35], "run": run, "step": step}
    return {name: value for name, value in fields.items() if value}
