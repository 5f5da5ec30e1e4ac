"""Chooses the user that Postgres runs as, since it refuses to run as root."""

import os
import pwd
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roundel_stack.commands import try_run
from roundel_stack.errors import StackError

# In a user namespace root goes by another number, and still owns its files.
_UNSHARE = ("unshare", "--user", "--map-user=65534", "--map-group=65534")
_REMEDY = "Run Roundel as an ordinary user, or set ROUNDEL_DATABASE_URL to a server of your own."


@dataclass(frozen=True)
class PostgresAccount:
    prefix: tuple[str, ...] = ()
    """The words to put before a command."""
    other: pwd.struct_passwd | None = None
    """The user to become, when it is not ourselves."""

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments for `subprocess`."""
        if self.other is None:
            return {}
        return {"user": self.other.pw_uid, "group": self.other.pw_gid, "extra_groups": []}

    def admit(self, folder: Path) -> None:
        """Let the account pass through a private folder, though not list or change it."""
        if self.other:
            os.chown(folder, -1, self.other.pw_gid)
            folder.chmod(0o710)

    def take(self, folder: Path) -> None:
        """Make the account the owner of `folder`: a machine can gain or lose user namespaces."""
        uid, gid = (self.other.pw_uid, self.other.pw_gid) if self.other else (os.geteuid(), os.getegid())
        owner = folder.stat().st_uid
        if owner == uid:
            return
        if os.geteuid() != 0 or owner not in (0, _nobody().pw_uid):
            raise StackError(f"{folder} belongs to user {owner}. Run Roundel as that user.")
        for path in (*folder.rglob("*"), folder):  # the folder last, so that a kill halfway is made good
            os.chown(path, uid, gid, follow_symlinks=False)

    def require_access(self, *paths: Path) -> None:
        if self.other is None:
            return
        for path in paths:
            if try_run(["test", "-x", path], **self.options) is None:
                raise StackError(
                    "Postgres refuses to run as root, user namespaces are not available, and the user "
                    f"`nobody` cannot reach {path}. {_REMEDY} Or keep the data folder and XDG_CACHE_HOME "
                    "where `nobody` can reach them."
                )


def postgres_account() -> PostgresAccount:
    if os.geteuid() != 0:
        return PostgresAccount()
    if try_run([*_UNSHARE, "true"]) is not None:
        return PostgresAccount(prefix=_UNSHARE)
    return PostgresAccount(other=_nobody())


def _nobody() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("nobody")
    except KeyError:
        raise StackError(f"Postgres refuses to run as root, and there is no `nobody`. {_REMEDY}") from None
