"""Which errors are the user's to mend, and so are shown as a message and not as a traceback."""


class Stop(Exception):
    """A command cannot go on. The message says why, and what to do."""


def is_expected(error: Exception) -> bool:
    from roundel.errors import RoundelError

    if isinstance(error, Stop | RoundelError):  # The usual ones, without the cost of the imports below.
        return True
    from roundel_contracts.problems import Refused
    from roundel_project.findings import BadProject
    from roundel_service.settings import BadSettings
    from roundel_stack import StackError
    from roundel_store.migrating import CannotMigrate

    return isinstance(error, Refused | BadProject | BadSettings | StackError | CannotMigrate)
