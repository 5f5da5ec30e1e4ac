"""Collects the files that a job left in `$OUT`. All its processes have ended by then, and no link is followed."""

import os
from itertools import islice

from roundel_sandbox.jobs import SandboxLimits

_MAX_DEPTH = 32
_OPEN_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def collect_files(out: int, limits: SandboxLimits) -> tuple[dict[str, bytes], list[str]]:
    """Return the regular files in the open directory `out`, and the names of what was skipped."""
    files: dict[str, bytes] = {}
    left_out: list[str] = []
    room, entries_left = limits.result_bytes, limits.result_files

    def take(folder: int, above: str) -> None:
        nonlocal room, entries_left
        with os.scandir(folder) as listing:
            entries = list(islice(listing, entries_left + 1))
        if len(entries) > entries_left:
            left_out.append(f"{above}*")
            entries.pop()
        entries_left -= len(entries)
        for entry in sorted(entries, key=lambda entry: entry.name):
            name = above + entry.name
            try:
                if entry.is_dir(follow_symlinks=False) and name.count("/") < _MAX_DEPTH:
                    below = os.open(entry.name, _OPEN_FLAGS, dir_fd=folder)
                    try:
                        take(below, f"{name}/")
                    finally:
                        os.close(below)
                # A sparse file, or one with many names, is larger than the room that it took.
                elif entry.is_file(follow_symlinks=False) and entry.stat().st_size <= room:
                    with os.fdopen(os.open(entry.name, _OPEN_FLAGS, dir_fd=folder), "rb") as file:
                        files[name] = file.read(room)
                    room -= len(files[name])
                else:
                    left_out.append(name)
            except OSError:
                left_out.append(name)

    try:
        take(out, "")
    except OSError:  # It took away our right to list the folder.
        left_out.append("*")
    return files, left_out
