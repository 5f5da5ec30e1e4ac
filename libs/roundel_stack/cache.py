"""The user's cache of installed programs. An entry is either whole or absent."""

import os
from collections.abc import Callable
from pathlib import Path

from roundel_stack.errors import StackError
from roundel_stack.files import atomic_folder, try_lock
from roundel_stack.wait import wait_until

INSTALL_SECONDS = 900


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    # The XDG specification says to ignore a relative path.
    return (base if base.is_absolute() else Path.home() / ".cache") / "roundel"


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """Return the entry `name`. If it is missing, one process fills it while the others wait."""
    entry = cache_folder() / name
    try:
        if not entry.exists():
            _make(entry, fill)
    except OSError as error:
        raise StackError(
            f"Could not install into {entry.parent}: {error}. Set XDG_CACHE_HOME to a folder you can write."
        ) from error
    return entry


def _make(entry: Path, fill: Callable[[Path], None]) -> None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    with entry.with_name(f".{entry.name}.lock").open("a") as lock:
        if not wait_until(lambda: try_lock(lock), INSTALL_SECONDS):
            raise StackError(f"Another process is stuck installing {entry}. End it and try again.")
        if entry.exists():
            return
        with atomic_folder(entry) as draft:
            fill(draft)
            draft.chmod(0o755)  # Postgres may run as another user
