"""Errors as RFC 9457 problem documents, and the validation flaws that they list."""

from collections.abc import Sequence
from http import HTTPStatus

from roundel_contracts.base import Contract
from roundel_values.json_values import clean_text

Path = tuple[str | int, ...]


class Flaw(Contract):
    """One thing that is wrong with a request or a definition."""

    field: str
    """The location of the flaw, such as `members[0].agent`."""
    message: str
    """What is wrong, and the remedy."""
    path: Path = ()
    """The same location as a list of keys and indexes."""

    @classmethod
    def at(cls, path: Path, message: str) -> "Flaw":
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
        return cls(field=field.removeprefix("."), message=message, path=path)

    def under(self, *prefix: str | int) -> "Flaw":
        return Flaw.at((*prefix, *self.path), self.message)

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class Problem(Contract):
    """Why a request was refused."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    """A stable code that programs may branch on."""
    detail: str
    errors: tuple[Flaw, ...] = ()


class Refused(Exception):
    """A request was refused. It crosses NATS and HTTP as its `problem`."""

    def __init__(self, status: int, code: str, detail: str, errors: Sequence[Flaw] = ()) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        title = HTTPStatus(status).phrase
        self.problem = Problem(title=title, status=status, code=code, detail=clean_text(detail), errors=tuple(errors))

    @staticmethod
    def of(problem: Problem) -> "Refused":
        if problem.status == HTTPStatus.SERVICE_UNAVAILABLE:
            return Unavailable(problem.detail, problem.code)
        return Refused(problem.status, problem.code, problem.detail, problem.errors)


class Unavailable(Refused):
    """A dependency of the request is unavailable. A retry may succeed."""

    def __init__(self, detail: str, code: str = "unavailable") -> None:
        super().__init__(503, code, detail)
