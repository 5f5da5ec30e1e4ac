"""Confined child processes. Describe a `SandboxJob`, and `run` it: it blocks, so call it from a thread. Linux only."""

from roundel_sandbox.bubblewrap import check_bubblewrap, find_bubblewrap, obtain_bubblewrap, run
from roundel_sandbox.jobs import Bind, JobNotStarted, NoSandbox, SandboxJob, SandboxLimits, SandboxResult, StopReason
from roundel_sandbox.unconfined import run_unconfined

__all__ = [
    "Bind",
    "JobNotStarted",
    "NoSandbox",
    "SandboxJob",
    "SandboxLimits",
    "SandboxResult",
    "StopReason",
    "check_bubblewrap",
    "find_bubblewrap",
    "obtain_bubblewrap",
    "run",
    "run_unconfined",
]
