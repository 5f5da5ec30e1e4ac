"""Where nats-server comes from: this machine, else its distribution, else the NATS project."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from roundel_stack.cache import cache_folder
from roundel_stack.commands import try_run
from roundel_stack.debian import unpack_debian_package
from roundel_stack.errors import OnProgress, StackError
from roundel_stack.nats_release import RELEASES, install_release

OLDEST = (2, 9)
SYSTEM_FOLDERS = ("/usr/sbin",)  # where Debian puts it, which is not on an ordinary user's PATH


def find_nats() -> Path | None:
    """A nats-server that is new enough and already on this machine."""
    installed = [Path(folder, "nats-server") for folder in (*os.get_exec_path(), *SYSTEM_FOLDERS) if folder]
    cache = cache_folder()
    return _first_usable(
        [
            *installed,
            *cache.glob("debian-nats-server/usr/*bin/nats-server"),
            *cache.glob("nats-*/nats-server"),
        ]
    )


def obtain_nats(on_progress: OnProgress, releases: str = RELEASES) -> Path:
    if found := find_nats():
        return found
    on_progress("Installing nats-server …")
    sources: dict[str, Callable[[], Iterable[Path]]] = {
        "The system's package": lambda: unpack_debian_package("nats-server").glob("usr/*bin/nats-server"),
        "The NATS project's release": lambda: [install_release(releases)],
    }
    reasons = []
    for source, install in sources.items():
        try:
            if found := _first_usable(install()):
                return found
            reasons.append(f"{source} is too old, or does not run here.")
        except StackError as error:
            reasons.append(str(error))
    remedy = "Put nats-server 2.9 or newer on PATH, or set ROUNDEL_NATS_URL to a server of your own."
    raise StackError("\n".join([f"Could not install nats-server. {remedy}", *reasons]))


def _first_usable(programs: Iterable[Path]) -> Path | None:
    for program in filter(os.path.isfile, programs):
        version = re.search(r"(\d+)\.(\d+)", try_run([program, "--version"]) or "")
        if version and (int(version[1]), int(version[2])) >= OLDEST:
            return program.absolute()
    return None
