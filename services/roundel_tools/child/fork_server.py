"""A process with one thread, which forks children on request, says how each ended, and kills them all as it ends.

It ends when the worker's side of its socket closes, so also after `kill -9`. It runs no tool itself.
"""

import asyncio
import gc
import os
import select
import signal
import socket
import struct
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

_REQUEST = struct.Struct("<q")
"""A request to the server: 0 for a fork, or the id of a child that is not to be killed."""
_REPORT = struct.Struct("<?qq")
"""Whether a child has ended, its process id, and its exit code. A fork that fails gives 0 and the error's number."""


class Forked(Protocol):
    pid: int

    def ended(self, how: str) -> None: ...


class ForkServer:
    """The worker's side of a fork server."""

    def __init__(self, control: socket.socket) -> None:
        self.alive = True
        self.children: set[Forked] = set()
        self._control = control
        self._awaiting_pid: deque[Forked] = deque()
        self._by_pid: dict[int, Forked] = {}
        self._unread = b""
        control.setblocking(False)
        asyncio.get_running_loop().add_reader(control.fileno(), self._read)

    def fork(self, child: Forked, sockets: Sequence[socket.socket]) -> None:
        """Request a fork. The sockets go to the child, and are closed here."""
        self.children.add(child)
        try:
            socket.send_fds(self._control, [_REQUEST.pack(0)], [each.fileno() for each in sockets])
            self._awaiting_pid.append(child)
        except OSError as error:
            asyncio.get_running_loop().call_soon(self._end, child, f"could not be started: {error.strerror}")
        for each in sockets:
            each.close()

    def spare(self, child: Forked) -> None:
        """Keep the server from killing a child that has become a fork server, and must kill its own children."""
        with suppress(OSError):
            self._control.send(_REQUEST.pack(child.pid))

    def close(self) -> None:
        if self.alive:
            self.alive = False
            asyncio.get_running_loop().remove_reader(self._control.fileno())
            self._control.close()

    def _read(self) -> None:
        try:
            data = self._control.recv(65536)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self.close()
        self._unread += data
        while len(self._unread) >= _REPORT.size:
            (has_ended, pid, code), self._unread = _REPORT.unpack_from(self._unread), self._unread[_REPORT.size :]
            if has_ended:
                if child := self._by_pid.pop(pid, None):
                    self._end(child, how_it_ended(code))
            elif pid:
                self._by_pid[pid] = self._awaiting_pid.popleft()
                self._by_pid[pid].pid = pid
            else:
                self._end(self._awaiting_pid.popleft(), f"could not be started: {os.strerror(code)}")

    def _end(self, child: Forked, how: str) -> None:
        self.children.discard(child)
        child.ended(how)


def how_it_ended(code: int) -> str:
    return f"exited with status {code}" if code >= 0 else f"was ended by signal {-code} ({signal.strsignal(-code)})"


def kill_with_descendants(pid: int) -> None:
    for kill in (os.killpg, os.kill):  # It may not lead its group yet.
        with suppress(OSError):
            kill(pid, signal.SIGKILL)


def leads_other_processes() -> bool:
    """Whether anything that would be killed with this process is running. Only Linux tells."""
    own = os.getpid()
    for file in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int(file.name) != own == os.getpgid(int(file.name)) and b") Z " not in (file / "stat").read_bytes():
                return True
    return False


def fork_into(main: Callable[[], object]) -> int:
    """Fork a child that runs `main` and exits. It leads its own session, so a terminal's Ctrl-C misses it."""
    sys.stdout.flush()
    sys.stderr.flush()
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        gc.freeze()  # To look at what it inherited would copy those pages.
        main()
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(1)


def serve_forks(control: socket.socket, main: Callable[..., object]) -> None:
    """Fork on request until `control` closes. Each child calls `main` with the sockets that came with its request."""
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    children, spared = set[int](), set[int]()

    def start(sockets: list[socket.socket]) -> int:
        def begin() -> None:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for each in (control, woken, waker):
                each.close()
            main(*sockets)

        try:
            return fork_into(begin)
        finally:
            for each in sockets:
                each.close()

    poll = select.poll()
    poll.register(control, select.POLLIN)
    poll.register(woken, select.POLLIN)
    with suppress(OSError):
        while ready := dict(poll.poll()):
            if woken.fileno() in ready:
                woken.recv(4096)
                for pid in list(children):
                    if (ending := os.waitpid(pid, os.WNOHANG))[0]:
                        children.remove(pid)
                        spared.discard(pid)
                        with suppress(OSError):
                            os.killpg(pid, signal.SIGKILL)
                        control.sendall(_REPORT.pack(True, pid, os.waitstatus_to_exitcode(ending[1])))
            if control.fileno() in ready:
                request, numbers, _, _ = socket.recv_fds(control, _REQUEST.size, 2)
                if not request:
                    break
                if not numbers:
                    spared.update(_REQUEST.unpack(request))
                    continue
                for number in numbers:
                    os.set_inheritable(number, False)
                try:
                    children.add(pid := start([socket.socket(fileno=number) for number in numbers]))
                except OSError as error:
                    control.sendall(_REPORT.pack(False, 0, error.errno))
                else:
                    control.sendall(_REPORT.pack(False, pid, 0))
    for pid in children - spared:
        kill_with_descendants(pid)
    for pid in children:
        os.waitpid(pid, 0)
    os._exit(0)
