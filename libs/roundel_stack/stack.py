"""Both servers under one folder, with one owner."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from roundel_stack.account import postgres_account
from roundel_stack.errors import OnProgress, StackError, as_stack_error, no_progress
from roundel_stack.files import make_private, try_lock
from roundel_stack.nats import Nats
from roundel_stack.postgres import Postgres


class Stack:
    """Runs the wanted servers for the length of a `with` block.

    `on_progress` is told of anything slow, such as an installation. It is called from other threads.
    """

    def __init__(
        self, folder: Path, *, postgres: bool = True, nats: bool = True, on_progress: OnProgress = no_progress
    ) -> None:
        self.folder = folder.resolve()
        self.postgres = Postgres(self.folder / "postgres", on_progress=on_progress) if postgres else None
        self.nats = Nats(self.folder / "nats", on_progress=on_progress) if nats else None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        servers = [server for server in (self.postgres, self.nats) if server]
        with ExitStack() as cleanup:
            with as_stack_error(f"use {self.folder}"):
                cleanup.enter_context(_locked(self.folder))
                make_private(self.folder)
                if self.postgres:
                    postgres_account().admit(self.folder)
            for server in servers:
                cleanup.callback(server.stop)
            # Leaving the pool waits for both, so that a failure never stops a server that is still starting.
            with ThreadPoolExecutor() as pool:
                for started in [pool.submit(server.start) for server in servers]:
                    started.result()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "stack.lock").open("a+", encoding="utf-8", errors="replace") as lock:
        if not try_lock(lock):
            lock.seek(0)
            owner = lock.read().strip() or "another process"
            raise StackError(f"{folder} is in use by {owner}. Stop it, or choose another data folder.")
        lock.truncate(0)
        # The program's name only: its arguments may hold secrets.
        print(f"process {os.getpid()} ({Path(sys.argv[0]).name})", file=lock, flush=True)
        yield
