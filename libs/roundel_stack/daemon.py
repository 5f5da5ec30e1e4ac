"""A server's processes, whether we started them or a killed predecessor did.

They are recognised by a tag in their command lines, never by a recorded pid: a pid may have passed to a
stranger, may not have been written yet when the owner died, and does not lead to the server's children.
"""

import hashlib
import os
import re
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from roundel_stack.commands import Command
from roundel_stack.errors import StackError, tail
from roundel_stack.processes import ProcessInfo, list_processes
from roundel_stack.wait import wait_until

START_SECONDS = 120  # recovery after a crash can be slow
STOP_SECONDS = 30
KILL_SECONDS = 10


def tag_of(folder: Path) -> str:
    return "roundel-" + hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]


def server_environment() -> dict[str, str]:
    """The few variables that a server needs: not the user's API keys, nor a PGPORT meant for another Postgres."""
    kept = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
    return {name: os.environ[name] for name in kept if name in os.environ} | {"LC_ALL": "C"}


class Daemon:
    def __init__(self, name: str, folder: Path, command_pattern: str) -> None:
        self._name = name
        self._log = folder / "server.log"
        self._pattern = re.compile(command_pattern)
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        """The server that this object started, while it runs."""
        return self._child.pid if self._child and self._child.poll() is None else None

    def start(self, command: Command, is_ready: Callable[[], bool], **options: Any) -> None:
        """Return once `is_ready`. Otherwise raise, and leave nothing running."""
        with suppress(FileNotFoundError):
            self._log.replace(self._log.with_name("previous.log"))
        with self._log.open("ab") as log:
            self._child = child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._log.parent,
                env=server_environment(),
                start_new_session=True,  # Ctrl-C must not reach it while its clients are still draining
                **options,
            )
        try:
            if not wait_until(lambda: child.poll() is not None or is_ready(), START_SECONDS):
                raise self._failure(f"was not ready after {START_SECONDS} s")
            if child.returncode is not None:
                raise self._failure(f"exited with status {child.returncode} while starting")
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """Ask for a prompt, clean shutdown, and kill whatever has not ended in time."""
        if not self._end(signal.SIGINT, STOP_SECONDS):
            self.kill()

    def kill(self) -> None:
        if not self._end(signal.SIGKILL, KILL_SECONDS):
            pids = " ".join(str(process.pid) for process in list_processes() if self._owns(process))
            raise StackError(f"{self._name} could not be killed. End these processes yourself: {pids}")

    def _end(self, how: signal.Signals, seconds: float) -> bool:
        # A dying process loses its command line before it lets go of its port and its memory,
        # so wait for every pid that was ever ours, though only those that still match are signalled.
        seen: set[int] = set()
        signalled: set[int] = set()

        def has_ended() -> bool:
            processes = list_processes()
            ours = {process.pid: process for process in processes if self._owns(process)}
            seen.update(ours)
            seen.intersection_update(process.pid for process in processes)
            # Parents first: one that is asked stops its own children, and a dead one cannot replace them.
            for pid in ours.keys() - signalled:
                if ours[pid].parent not in ours:
                    signalled.add(pid)
                    with suppress(ProcessLookupError, PermissionError):
                        os.kill(pid, how)
                        os.kill(pid, signal.SIGCONT)  # a frozen server cannot obey
            return self.pid is None and not seen

        return wait_until(has_ended, seconds)

    def _owns(self, process: ProcessInfo) -> bool:
        return process.pid == self.pid or self._pattern.search(process.command) is not None

    def _failure(self, what: str) -> StackError:
        output = tail(self._log.read_text(errors="replace"))
        return StackError(f"{self._name} {what}. Mend what its log reports ({self._log}):\n{output}")
