"""Starts a worker's children.

The first is forked before the worker has a thread or a connection, and is a fork server. For each import of the project
it forks a child, which imports it once, and is then the fork server of all the processes that run that code.
"""

import os
import signal
import socket
import stat
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, TextIO

from roundel_contracts.pools import Pool
from roundel_contracts.tool_calls import Errored, NeedsApproval, Returned
from roundel_project.findings import FileFinding
from roundel_project.tools import IMPORT_THREAD, ImportTimeout, import_file
from roundel_service import logs
from roundel_tools.child.channel import framed, receive
from roundel_tools.child.fork_server import fork_into, serve_forks
from roundel_tools.child.project import ImportedProject, ProjectSetup
from roundel_tools.child.server import intercept_exits, serve
from roundel_values.scrubber import Scrubber

_THREAD_CHECKS = 30
"""How often `_has_threads` looks again, since a thread that has imported a file takes a moment to end."""

_forked: list[socket.socket] = []


def fork_first_child() -> None:
    """Fork the first child, which inherits Roundel's imports at no cost. Call this while the process has one thread."""
    ours, theirs = socket.socketpair()

    def begin() -> None:
        os.closerange(3, theirs.fileno())
        os.closerange(theirs.fileno() + 1, 1 + max(_open_files()))
        _first_child(theirs)

    fork_into(begin)
    theirs.close()
    _forked.append(ours)


def first_child() -> socket.socket:
    """Return the first child's socket.

    A replacement is spawned and not forked, since the worker has threads by then.
    """
    if _forked:
        return _forked.pop()
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
        subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True)
    return ours


def _first_child(control: socket.socket) -> None:
    """Serve forks, ignoring signals. A supervisor may signal every process, and the worker must drain first."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    serve_forks(control, _import_project)


def _import_project(connection: socket.socket, control: socket.socket) -> None:
    setup: ProjectSetup = receive(connection)[0]
    os.environ.clear()
    os.environ.update(setup.variables)
    logs.configure("tools", setup.settings.log_level, setup.scrubber)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]  # It may be killed at any moment.
    open_before = _connections()

    def import_and_report(
        file: Path, name: str, seconds: float, pool: Pool | None, package: str
    ) -> ModuleType | FileFinding:
        if name in setup.skipped:
            return setup.skipped[name]
        connection.sendall(framed(0, "importing", name))
        module = import_file(file, name, seconds, pool, package)
        if isinstance(module, ImportTimeout):  # Only the end of this process stops it.
            connection.sendall(framed(0, "stuck", module))
            os._exit(1)
        connection.sendall(framed(0, "importing", ""))
        return module

    scrub_printing(setup.scrubber)
    intercept_exits()
    project = ImportedProject(setup, import_and_report, lambda: bool(_connections() - open_before) or _has_threads())
    for answer in (Returned, Errored, NeedsApproval):  # Once, and not in each child.
        answer.model_rebuild()
    connections = _connections() - open_before
    connection.sendall(framed(0, "imported", (project.catalog, project.stays)))

    def fork_children() -> None:
        connection.close()
        with Path(os.devnull).open() as nothing:
            for number in connections:  # Two processes on one connection would read each other's answers.
                os.dup2(nothing.fileno(), number, inheritable=False)
        serve_forks(control, partial(_run_code, project))

    if not project.stays:
        fork_children()
    fork_into(fork_children)
    control.close()
    serve(project, connection)


def _run_code(project: ImportedProject, connection: socket.socket) -> None:
    if numpy_random := sys.modules.get("numpy.random"):  # Unlike Python's, it would give each child the same numbers.
        numpy_random.seed()
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    serve(project, connection)


def _has_threads() -> bool:
    """Whether threads exist that a fork would lose, native ones such as Polars' too. Fork-aware ones do not count."""
    if any(each.name != IMPORT_THREAD for each in threading.enumerate() if each is not threading.current_thread()):
        return True
    with suppress(OSError):
        os.waitpid(fork_into(lambda: None), 0)  # OpenBLAS ends its own for this, and starts them again when it must.
    for _ in range(_THREAD_CHECKS):
        with suppress(OSError):
            if sum(not it.read_bytes().startswith(b"jemalloc") for it in Path("/proc/self/task").glob("*/comm")) < 2:
                return False
        time.sleep(0.01)
    return True


def _open_files() -> list[int]:
    return [int(each.name) for each in Path("/dev/fd").iterdir()]


def _connections() -> set[int]:
    """The open pipes and stream sockets."""
    found = set()
    for number in _open_files():
        with suppress(OSError):
            if stat.S_ISFIFO(mode := os.fstat(number).st_mode):
                found.add(number)
            elif stat.S_ISSOCK(mode):
                with socket.socket(fileno=os.dup(number)) as copy:
                    found |= {number} if copy.type == socket.SOCK_STREAM else set()
    return found


class _ScrubbedStream:
    def __init__(self, stream: TextIO, scrubber: Scrubber) -> None:
        self._stream = stream
        self._scrubber = scrubber

    def write(self, text: str) -> int:
        self._stream.write(self._scrubber.text(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def scrub_printing(scrubber: Scrubber) -> None:
    """Scrub secrets from what tools print, since that lands among the worker's logs."""
    sys.stdout, sys.stderr = (_ScrubbedStream(stream, scrubber) for stream in (sys.stdout, sys.stderr))


if __name__ == "__main__":
    _first_child(socket.socket(fileno=int(sys.argv[1])))
