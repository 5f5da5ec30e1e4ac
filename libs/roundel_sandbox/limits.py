"""Limits on memory and processes. The kernel limits each process, and this module checks their sum.

Control groups would do both, but an ordinary user in a container cannot create them.
"""

import os
import re
from functools import partial

from roundel_sandbox.jobs import SandboxLimits, StopReason

_HELD = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", re.MULTILINE)
_THREADS = re.compile(rb"^Threads:\s+(\d+)", re.MULTILINE)


def ulimits(limits: SandboxLimits, *, own_user_namespace: bool) -> str:
    """Return POSIX shell commands that set the limits. One can fail only where the host's limit is already lower."""
    # -d and not -v: runtimes such as Node's and Java's reserve far more addresses than they use.
    commands = ["ulimit -c 0", f"ulimit -d {limits.memory_bytes // 1024}", f"ulimit -f {limits.disk_bytes // 512}"]
    # Before 5.14 the kernel counts all of the user's processes. It never counts root's.
    if own_user_namespace and tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (5, 14):
        most = limits.processes * 2  # Beyond ours, so that the job is stopped with a reason, as it would be for root.
        commands.append(f"ulimit -u {most} || ulimit -p {most}")
    return f"{{ {'; '.join(commands)}; echo 1000 >/proc/self/oom_score_adj; }} 2>/dev/null"


def exceeded_limit(proc: int, limits: SandboxLimits) -> StopReason | None:
    """Return the limit that a job exceeds, if any.

    `proc` is the sandbox's open /proc, which lists only its processes.
    """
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
