"""What a workflow's steps raise. If its code does not catch one, the run fails."""

from roundel_contracts.base import Failure


class WorkflowError(Exception):
    """Raise it to fail the run. Any exception that is not one of these counts as a bug, and pauses the run."""

    def __init__(self, message: str, code: str = "workflow_failed") -> None:
        super().__init__(message)
        self.failure = Failure(code=code, message=message)

    @property
    def code(self) -> str:
        return self.failure.code


class StepFailed(WorkflowError):
    """A step failed. `failure` has its code, its message and the step's path."""


class SignalTimeout(StepFailed, TimeoutError):
    """No signal came in time."""


class _Noticed(type):
    def __instancecheck__(cls, error: object) -> bool:
        if fits := type.__instancecheck__(cls, error):
            vars(error)["noticed"] = True
        return fits


class Rejected(WorkflowError, metaclass=_Noticed):
    """A person rejected a review or a call, or nobody approved it in time.

    Writes after a rejected review fail, unless the code has named this class: in `except`, `suppress` or `isinstance`.
    """


class StepRejected(Rejected):
    """What is raised. Python asks a class about an instance only if that is not of exactly that class."""
