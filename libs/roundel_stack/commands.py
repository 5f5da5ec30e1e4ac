"""Runs a program to its end, and returns its output."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from roundel_stack.errors import StackError, tail

Command = Sequence[str | Path]


def run(command: Command, *, failure: str, timeout: float = 300, input: str = "", **options: Any) -> str:
    """Return what `command` prints, or raise a StackError that begins with `failure`."""
    try:
        done = subprocess.run(command, input=input, capture_output=True, errors="replace", timeout=timeout, **options)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise StackError(f"{failure}\n{tail(str(error))}") from error
    if done.returncode != 0:
        raise StackError(f"{failure}\n{tail(done.stdout + done.stderr)}")
    return str(done.stdout)


def try_run(command: Command, **options: Any) -> str | None:
    """Return what a quick `command` prints, or None if it is missing or fails."""
    try:
        return run(command, failure="", timeout=10, **options)
    except StackError:
        return None
