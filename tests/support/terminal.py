"""A command on a real terminal."""

import os
import pty
import re
import select
import signal
import subprocess
from contextlib import suppress

from tests.support.waiting import until


def _heed_ctrl_c():
    """A shell has what it runs in the background ignore it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Terminal:
    def __init__(self, command, **options):
        self._master, slave = pty.openpty()
        self.process = subprocess.Popen(
            command, stdin=slave, stdout=slave, stderr=slave, preexec_fn=_heed_ctrl_c, **options
        )
        os.close(slave)
        self.screen, self._seen = "", 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    def expect(self, text):
        """Text, or a compiled pattern."""
        pattern = re.compile(re.escape(text)) if isinstance(text, str) else text

        def appeared():
            with suppress(OSError):
                while select.select([self._master], [], [], 0)[0] and (chunk := os.read(self._master, 65536)):
                    self.screen += chunk.decode(errors="replace")
            return pattern.search(self.screen, self._seen)

        try:
            self._seen = until(appeared, 90).end()
        except AssertionError:
            raise AssertionError(f"{text!r} is not in:\n{self.screen}") from None
        return self

    def type(self, line):
        os.write(self._master, f"{line}\n".encode())
        return self
