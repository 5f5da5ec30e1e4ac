"""Monitors a started process: writes its input, keeps its output, and says when it must be stopped."""

import os
import selectors
from collections.abc import Callable
from subprocess import Popen
from time import monotonic

from roundel_sandbox.jobs import SandboxLimits, StopReason

TICK_SECONDS = 0.05
_CHUNK = 65536


class Excerpt:
    """The start and the end of a stream."""

    def __init__(self, size: int) -> None:
        self.total = 0
        self._size, self._half = size, size // 2
        self._kept = bytearray()

    def add(self, chunk: bytes) -> None:
        self.total += len(chunk)
        self._kept += chunk
        if (excess := len(self._kept) - self._size) > 0:
            del self._kept[self._half : self._half + excess]

    def __bytes__(self) -> bytes:
        lost = self.total - len(self._kept)
        mark = f"\n[Cut: {lost} bytes are left out here.]\n".encode() if lost else b""
        return bytes(self._kept[: self._half] + mark + self._kept[self._half :])


def watch(
    process: Popen[bytes], stdin: bytes, limits: SandboxLimits, reason_to_stop: Callable[[], StopReason | None]
) -> tuple[StopReason | None, bytes, bytes]:
    """Wait until the process ends or must be stopped.

    Return the reason to stop it, if any, and its stdout and stderr.
    """
    assert process.stdin and process.stdout and process.stderr
    out, errors, unsent = Excerpt(limits.output_bytes), Excerpt(limits.output_bytes), memoryview(stdin)
    deadline, next_check = monotonic() + limits.seconds, 0.0
    stop: StopReason | None = None
    with selectors.DefaultSelector() as selector:
        os.set_blocking(process.stdin.fileno(), False)
        selector.register(process.stdin, selectors.EVENT_WRITE)
        selector.register(process.stdout, selectors.EVENT_READ, out)
        selector.register(process.stderr, selectors.EVENT_READ, errors)
        while not stop:
            ended = process.poll() is not None  # Asked first, so that all that it printed is read before we leave.
            ready = selector.select(0 if ended else TICK_SECONDS if selector.get_map() else TICK_SECONDS / 10)
            if ended and not ready:
                break
            for key, _ in ready:
                if key.data is None:
                    if not (unsent := _send(key.fd, unsent)):
                        selector.unregister(process.stdin)
                        process.stdin.close()
                elif chunk := os.read(key.fd, _CHUNK):
                    key.data.add(chunk)
                else:
                    selector.unregister(key.fileobj)
            if out.total + errors.total > limits.flood_bytes:
                stop = "output"
            elif monotonic() > deadline:
                stop = "time"
            elif monotonic() > next_check:
                stop, next_check = reason_to_stop(), monotonic() + TICK_SECONDS
    return stop, bytes(out), bytes(errors)


def _send(descriptor: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(descriptor, unsent[:_CHUNK]) :]
    except BlockingIOError:
        return unsent
    except BrokenPipeError:
        return unsent[:0]
