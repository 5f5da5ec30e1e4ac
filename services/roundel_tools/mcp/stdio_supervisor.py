"""Runs a stdio server for a worker: `python stdio_supervisor.py MAX_BYTES COMMAND…`, as a process group's leader.

It ends the whole group once the server or the worker has gone, even by `kill -9`, and bounds what the worker must
read. It imports nothing of Roundel, so that it is small and starts at once.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from threading import Thread

_GRACE_SECONDS = 1


def supervise(max_bytes: int, command: list[str]) -> None:
    worker = os.getppid()
    try:
        server = subprocess.Popen(command, stdout=subprocess.PIPE)
    except OSError as error:
        sys.exit(f"{command[0]} cannot be run: {error.strerror}. Install it, or give its full path as `command`.")
    os.close(0)
    Thread(target=_watch, args=(server, worker), daemon=True).start()
    try:
        _relay(server, max_bytes)
    finally:
        _end()


def _relay(server: "subprocess.Popen[bytes]", max_bytes: int) -> None:
    assert server.stdout
    while line := server.stdout.readline(max_bytes):
        if len(line) == max_bytes:
            print(f"It sent a message of over {max_bytes} bytes, and was stopped.", file=sys.stderr, flush=True)
            return
        # Many servers print a banner, or a tool's chatter, among their messages.
        stream = sys.stdout.buffer if line.lstrip().startswith(b"{") else sys.stderr.buffer
        stream.write(line)
        stream.flush()
    sys.stdout.close()
    with suppress(subprocess.TimeoutExpired):
        print(f"It ended with status {server.wait(_GRACE_SECONDS)}.", file=sys.stderr, flush=True)


def _watch(server: "subprocess.Popen[bytes]", worker: int) -> None:
    """Kill the group once the worker or the server has gone, even if pipes stay open or are ignored."""
    while os.getppid() == worker and server.poll() is None:
        time.sleep(0.2)
    time.sleep(_GRACE_SECONDS)
    _end()


def _end() -> None:
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    supervise(int(sys.argv[1]), sys.argv[2:])
