"""The exceptions that the clients raise."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from roundel_contracts.documents import Ingested
    from roundel_contracts.problems import Problem
    from roundel_contracts.views import RunView


class RoundelError(Exception):
    """The base of all errors of the clients."""


class Unreachable(RoundelError):
    """The gateway did not answer."""


class ApiError(RoundelError):
    """The gateway refused a request."""

    def __init__(self, problem: "Problem") -> None:
        super().__init__(problem.detail)
        self.problem = problem
        self.status = problem.status
        self.code = problem.code
        self.repeated = False
        """True if this is the response to a retry, after an attempt that may have taken effect."""


class RunFailed(RoundelError):
    """The run failed or was cancelled, so it has no result."""

    def __init__(self, run: "RunView") -> None:
        error = run.error
        how = f"failed in {error.step} ({error.code}): {error.message}" if error else "was cancelled."
        super().__init__(f"The run {run.id} {how}")
        self.run = run


class OutputMismatch(RoundelError):
    """The run succeeded, but its output does not fit the type that was asked for. It is in `run.output`."""

    def __init__(self, run: "RunView", why: str) -> None:
        super().__init__(f"The run {run.id} succeeded, but its output does not fit its type. {why}")
        self.run = run


class IngestionFailed(RoundelError, UserWarning):
    """Some documents could not be added. The others were, and `result` has the outcome of each.

    `documents.add` and `documents.upload` raise it with `strict=True`, and otherwise issue it as a warning.
    """

    def __init__(self, result: "Ingested") -> None:
        causes = " ".join(f"{each.id}: {each.error}" for each in result.failed[:5])
        super().__init__(f"{len(result.failed)} of {len(result.documents)} documents were not added. {causes}")
        self.result = result
