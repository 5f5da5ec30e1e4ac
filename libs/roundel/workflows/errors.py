"""The exceptions that a workflow's steps raise. If its code does not catch one, the run fails."""

import re
from typing import Self

from roundel_contracts.base import Failure

_RESERVED = re.compile(
    "rejected|cancelled|denied|timeout|unreviewed|restored|sent_back|budget_exceeded|gate_failed|internal_error"
    "|max_iterations|task_ignored|too_deep|too_many_(events|failures|members|nodes)|unknown_(agent|outcome|tool)"
    "|bad_(output|reference|result)|invalid_output|(plan|work)_rejected|review_(expired|not_passed)|tool_(error|timeout)"
    "|workflow_(bug|changed)|write_(compensated|not_repeated)|worker_(busy|lost)|model_.*"
)
"""The codes with which Roundel itself fails a step. The write gate, edges and users' alerts act on them."""


class WorkflowError(Exception):
    """The error that a workflow raises to fail its run. An unexpected exception is a bug, and pauses the run."""

    def __init__(self, message: str, code: str = "workflow_failed") -> None:
        if not re.fullmatch(r"[\w.:-]{1,100}", code) or _RESERVED.fullmatch(code):
            why = "is one of Roundel's own codes" if _RESERVED.fullmatch(code) else "cannot be a code"
            raise ValueError(f"{code[:100]!r} {why}. Use a word of your own, such as 'refund_declined'.")
        super().__init__(message)
        self.failure = Failure(code=code, message=message)

    @classmethod
    def of(cls, failure: Failure) -> Self:
        """Make the error for a failure that Roundel recorded, whose code may be a reserved one."""
        error = cls(failure.message)
        error.failure = failure
        return error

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
    """The class that is actually raised, since Python skips `__instancecheck__` for an instance of the exact class."""
