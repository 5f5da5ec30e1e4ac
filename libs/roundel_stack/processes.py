"""The machine's living processes.

Zombies are left out. Under a PID 1 that does not reap they stay for ever, and `kill(pid, 0)` finds them.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from roundel_stack.commands import run


class ProcessInfo(NamedTuple):
    pid: int
    parent: int
    command: str


def list_processes() -> list[ProcessInfo]:
    # Slim Linux images have no ps, and macOS has no /proc.
    return list(read_proc() if Path("/proc/self/stat").exists() else read_ps())


def read_proc() -> Iterator[ProcessInfo]:
    for folder in Path("/proc").iterdir():
        if not folder.name.isdigit():
            continue
        try:
            # The fields follow the program's name, which is in brackets and may contain anything.
            state, parent = (folder / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            command = (folder / "cmdline").read_bytes()
        except (OSError, ValueError):
            continue  # it ended meanwhile
        if state not in (b"Z", b"X"):
            yield ProcessInfo(int(folder.name), int(parent), os.fsdecode(command).replace("\0", " ").strip())


def read_ps() -> Iterator[ProcessInfo]:
    columns = ["-o", "pid=", "-o", "ppid=", "-o", "state=", "-o", "args="]
    for line in run(["ps", "-A", "-ww", *columns], failure="Could not list processes:").splitlines():
        pid, parent, state, *command = line.split(maxsplit=3)
        if not state.startswith("Z"):
            yield ProcessInfo(int(pid), int(parent), "".join(command).strip())
