"""Tells apart the errors that the user can fix, which are shown as a message and not as a traceback."""


class CommandError(Exception):
    """A command cannot go on. The message says why, and what to do."""


_LISTED = ("run", "review", "grant", "key", "member", "plan", "plugin", "schedule", "signal", "webhook", "workspace")


def message_of(error: Exception) -> str:
    """The error's message. If something was not found, it adds the command that lists what exists."""
    kind, _, lack = str(getattr(error, "code", "")).partition("_")
    lists = f" `roundel {kind}s list` shows what there is." if kind in _LISTED and lack == "not_found" else ""
    return f"{error}{lists}"


def is_expected(error: Exception) -> bool:
    from roundel.errors import RoundelError

    if isinstance(error, CommandError | RoundelError):  # The usual ones, without the cost of the imports below.
        return True
    from roundel_contracts.problems import Refused
    from roundel_project.findings import BadProject
    from roundel_service.settings import BadSettings
    from roundel_stack import StackError
    from roundel_store.migrator import CannotMigrate

    return isinstance(error, Refused | BadProject | BadSettings | StackError | CannotMigrate)
