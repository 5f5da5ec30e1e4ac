"""Processes that a test's sandboxed code starts, as the host sees them."""

import secrets
from contextlib import suppress
from pathlib import Path


class Sleepers:
    """`command` sleeps for a time that no other test's does, and by that its processes are known."""

    def __init__(self):
        self.command = f"sleep 170.{secrets.randbelow(10**12)}"

    def count(self):
        wanted, found = self.command.replace(" ", "\0").encode() + b"\0", 0
        for folder in Path("/proc").iterdir():
            with suppress(OSError):
                found += folder.name.isdigit() and (folder / "cmdline").read_bytes() == wanted
        return found
