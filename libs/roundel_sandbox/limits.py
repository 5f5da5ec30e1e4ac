"""Limits on memory and processes. The kernel holds each process to them, and we look at the sum.

Control groups would do both, but an ordinary user in a container has none to give.
"""

import os
import re
from functools import partial

from roundel_sandbox.jobs import SandboxLimits, StopReason

_HELD = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", re.MULTILINE)
_THREADS = re.compile(rb"^Threads:\s+(\d+)", re.MULTILINE)


def ulimits(limits: SandboxLimits, *, own_user_namespace: bool) -> str:
    """Commands for any POSIX shell. One can fail only where the host's limit is lower already."""
    # -d and not -v: runtimes such as Node's and Java's reserve far more addresses than they use.
    commands = ["ulimit -c 0", f"ulimit -d {limits.memory_bytes // 1024}", f"ulimit -f {limits.disk_bytes // 512}"]
    # Before 5.14 the kernel counts all of the user's processes. It never counts root's.
    if own_user_namespace and tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (5, 14):
        most = limits.processes * 2  # Beyond ours, so that the job is stopped with a reason, as it would be for root.
        commands.append(f"ulimit -u {most} || ulimit -p {most}")
    return f"{{ {'; '.join(commands)}; echo 1000 >/proc/self/oom_score_adj; }} 2>/dev/null"


def exceeded_limit(proc: int, limits: SandboxLimits) -> StopReason | None:
    """`proc` is an open folder: the sandbox's own /proc, which lists all of its processes and no others."""
    threads = kibibytes = 0
    for pid in filter(str.isdigit, os.listdir(proc)):
        try:
            with open(f"{pid}/status", "rb", opener=partial(os.open, dir_fd=proc)) as file:
                status = file.read()
        except OSError:
            continue  # It has just ended.
        threads += sum(map(int, _THREADS.findall(status)))
        kibibytes += sum(map(int, _HELD.findall(status)))
        if threads > limits.processes:
            return "processes"
    return "memory" if kibibytes * 1024 > limits.memory_bytes else None
