"""Confined child processes. Describe a `Job`, and `run` it: it blocks, so call it from a thread. Linux only."""

from roundel_sandbox.bubblewrap import find_bubblewrap, obtain_bubblewrap, prove, run
from roundel_sandbox.jobs import Bind, Job, Limits, NoSandbox, NotStarted, Outcome, Stop
from roundel_sandbox.unconfined import run_unconfined

__all__ = [
    "Bind",
    "Job",
    "Limits",
    "NoSandbox",
    "NotStarted",
    "Outcome",
    "Stop",
    "find_bubblewrap",
    "obtain_bubblewrap",
    "prove",
    "run",
    "run_unconfined",
]
