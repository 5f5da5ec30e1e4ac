"""Runs jobs under bubblewrap, which the first job finds, or installs from conda-forge or the distribution."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from pathlib import Path
from threading import Lock, Thread
from time import monotonic

from roundel_sandbox.jobs import Cancelled, JobNotStarted, NoSandbox, SandboxJob, SandboxResult, never
from roundel_sandbox.launcher import confine
from roundel_sandbox.monitor import TICK_SECONDS
from roundel_stack import StackError, unpack_debian_package
from roundel_stack.cache import cache_folder
from roundel_stack.commands import try_run
from roundel_stack.conda import install_conda_packages

MIN_VERSION = (0, 8)
"""The oldest usable version, which is the first with `--disable-userns`."""
RETRY_SECONDS = 60

_NAMESPACES = (
    "It needs user namespaces. In a container, allow them and the mounting of /proc. On Ubuntu 24.04 and later, "
    "install the package bubblewrap, and give it an AppArmor profile that allows `userns`."
)


def run(job: SandboxJob, cancelled: Cancelled = never) -> SandboxResult:
    """Run a job in the sandbox, polling `cancelled` twenty times a second.

    Raises `NoSandbox` or `JobNotStarted`, and then nothing has run.
    """
    search = _SEARCH.current()
    while not wait([search], TICK_SECONDS).done:
        if cancelled():
            return SandboxResult(None, stopped="cancelled")
    return confine(search.result(), job, cancelled)


def find_bubblewrap() -> Path | None:
    """Find a bubblewrap on this machine that is new enough."""
    installed = [Path(folder, "bwrap") for folder in os.get_exec_path() if Path(folder).is_absolute()]
    cache = cache_folder()
    return _first_usable([*installed, cache / "bubblewrap/bin/bwrap", cache / "debian-bubblewrap/usr/bin/bwrap"])


def obtain_bubblewrap() -> Path:
    """Find or install bubblewrap, and check that it works here."""
    if sys.platform != "linux":
        raise NoSandbox("The sandbox is bubblewrap, which needs Linux. Run the tools service there.")
    return check_bubblewrap(find_bubblewrap() or _install())


def check_bubblewrap(bubblewrap: Path) -> Path:
    try:
        outcome = confine(bubblewrap, SandboxJob(["true"]), never)
    except JobNotStarted as error:
        raise NoSandbox(f"{bubblewrap} does not work here ({error}). {_NAMESPACES}") from error
    if outcome.exit_code != 0:
        said = outcome.stderr.decode(errors="replace").strip()
        raise NoSandbox(f"Nothing runs under {bubblewrap} ({said}). The system's programs must be under /usr or /bin.")
    return bubblewrap


def _install() -> Path:
    spec, failure = "bubblewrap>={}.{}".format(*MIN_VERSION), "conda-forge did not give it:"
    sources: dict[str, Callable[[], Path]] = {
        "conda-forge's package": lambda: install_conda_packages("bubblewrap", spec, failure=failure) / "bin/bwrap",
        "The system's package": lambda: unpack_debian_package("bubblewrap") / "usr/bin/bwrap",
    }
    reasons = []
    for source, install in sources.items():
        try:
            if found := _first_usable([install()]):
                return found
            reasons.append(f"{source} is too old, or does not run here.")
        except StackError as error:
            reasons.append(str(error))
    raise NoSandbox("\n".join(["Could not install bubblewrap. Put `bwrap` 0.8 or newer on PATH.", *reasons]))


def _first_usable(programs: Iterable[Path]) -> Path | None:
    for program in filter(os.path.isfile, programs):
        version = re.search(r"(\d+)\.(\d+)", try_run([program, "--version"]) or "")
        if version and (int(version[1]), int(version[2])) >= MIN_VERSION:
            return program
    return None


class BubblewrapLookup:
    """The lookup that all jobs of a process share.

    It has its own thread, so a job can be cancelled during an install.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._found: Future[Path] | None = None
        self._ended = 0.0

    def current(self) -> Future[Path]:
        with self._lock:
            if self._found is None or self._is_stale(self._found):
                self._found = Future()
                Thread(target=self._look, args=[self._found], name="roundel-bubblewrap", daemon=True).start()
            return self._found

    def _is_stale(self, found: Future[Path]) -> bool:
        if not found.done():
            return False
        return monotonic() > self._ended + RETRY_SECONDS if found.exception() else not found.result().exists()

    def _look(self, found: Future[Path]) -> None:
        try:
            found.set_result(obtain_bubblewrap())
        except Exception as error:
            self._ended = monotonic()
            found.set_exception(error)


_SEARCH = BubblewrapLookup()
