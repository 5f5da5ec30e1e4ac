"""A name for a socket's folder that every client can use."""

import os
import re
import stat
from pathlib import Path

from roundel_stack.daemon import tag_of
from roundel_stack.errors import StackError

# A socket's path ends at 107 bytes (103 on macOS), of which "/.s.PGSQL.5432" takes 14.
# Clients also disagree about commas, spaces and escapes in a host.
_PLAIN = re.compile(r"[A-Za-z0-9/._-]{1,89}")


def short_path(folder: Path) -> Path:
    """`folder` itself if it will do, else the place of a link to it."""
    if _PLAIN.fullmatch(str(folder)):
        return folder
    # Not TMPDIR, which may be deep itself and differs from one shell to the next.
    return Path(f"/tmp/roundel-{os.geteuid()}", tag_of(folder))


def make_link(folder: Path) -> None:
    link = short_path(folder)
    if link == folder:
        return
    link.parent.mkdir(mode=0o700, exist_ok=True)
    found = link.parent.lstat()
    # Whoever can write there could lead our clients to a server of theirs.
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise StackError(f"{link.parent} is not a private folder of yours. Remove it and try again.")
    link.unlink(missing_ok=True)
    link.symlink_to(folder)


def remove_link(folder: Path) -> None:
    link = short_path(folder)
    if link != folder and os.path.realpath(link) == str(folder):
        link.unlink()
