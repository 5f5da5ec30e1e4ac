"""Debian and Ubuntu packages, unpacked without root and without touching the system."""

import shutil
import tempfile
from pathlib import Path

from roundel_stack.cache import cached
from roundel_stack.commands import run
from roundel_stack.errors import StackError

# These hooks maintain the system's own state, which a private update must leave alone.
_NO_HOOKS = "".join(f"#clear APT::Update::{hook};\n" for hook in ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success"))


def unpack_debian_package(name: str, *libraries: str) -> Path:
    """Return a folder in the cache that holds the package's files, such as `usr/sbin/NAME`.

    Dependencies are not followed. Those named in `libraries` are unpacked into the same folder.
    """
    packages = (name, *libraries)
    return cached("debian-" + "_".join(packages), lambda draft: _unpack(packages, draft))


def _unpack(packages: tuple[str, ...], target: Path) -> None:
    if not (shutil.which("apt-get") and shutil.which("dpkg")):
        raise StackError(f"This system has no apt to get {packages[0]} with.")
    with tempfile.TemporaryDirectory(prefix="roundel-apt-") as scratch:
        for archive in _download(packages, Path(scratch)):
            run(["dpkg", "-x", archive, target], failure=f"dpkg could not unpack {archive.name}:")


def _download(packages: tuple[str, ...], scratch: Path) -> list[Path]:
    # A fresh machine has no package lists, and only root may write the system's: keep our own.
    (scratch / "lists/partial").mkdir(parents=True)
    (scratch / "cache/archives/partial").mkdir(parents=True)
    (scratch / "apt.conf").write_text(_NO_HOOKS)
    apt = ["apt-get", "-qq", "-c", f"{scratch}/apt.conf"]
    apt += ["-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}/cache"]
    failure = f"apt could not download {', '.join(packages)}:"
    try:
        run([*apt, "update"], failure="apt could not update its package lists:")
    except StackError as error:
        # One broken source fails the update, yet the others may have what we want.
        failure = f"{error}\n{failure}"
    run([*apt, "download", "--", *packages], failure=failure, cwd=scratch)
    return sorted(scratch.glob("*.deb"))
