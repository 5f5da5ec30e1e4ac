"""Refusals, as RFC 9457 problem documents, and the flaws that they list."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from http import HTTPStatus

from roundel_contracts.base import Contract
from roundel_contracts.ids import SAVED_TEAM_ID
from roundel_contracts.values import clean_text

Path = tuple[str | int, ...]


class Flaw(Contract):
    """One thing that is wrong with a request or a definition."""

    field: str
    """Where, as in `members[0].agent`."""
    message: str
    """What is wrong, and the remedy."""
    path: Path = ()
    """The same place, as keys and indexes."""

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
    """Stable: programs may branch on it."""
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
    """Something that the request needs is away. The same request may work later."""

    def __init__(self, detail: str, code: str = "unavailable") -> None:
        super().__init__(503, code, detail)


def not_found(kind: str, name: str, known: Iterable[str] = ()) -> Refused:
    return Refused(404, f"{kind}_not_found", unknown(kind, name, known))


def invalid(code: str, flaws: Sequence[Flaw]) -> Refused:
    more = f" And {len(flaws) - 5} more." if len(flaws) > 5 else ""
    return Refused(422, code, " ".join(map(str, flaws[:5])) + more, flaws[:100])


def unreadable(run: str, seq: int | None = None) -> Refused:
    which = f"Event {seq}" if seq else "An event"
    detail = f"{which} of {run} cannot be read: it is damaged, or from a later Roundel. See `roundel runs verify`."
    return Refused(409, "run_unreadable", detail)


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is not known, with the nearest name or else the known ones."""
    if kind in ("definition", "team", "workflow") and SAVED_TEAM_ID.fullmatch(name):
        remedy = f"give it a name first: `roundel teams store {name} NAME`, or POST /v1/saved-teams/{name}/store"
        return f"There is no {kind} {name!r}. If that is a saved team, {remedy}."
    if kind == "saved_team":
        return f"There is no saved team {name[:100]!r}. Find its id with `roundel teams search`."
    names = {each.lower(): each for each in sorted(known)}
    sentence = f"There is no {kind} {name[:100]!r}."
    server, of_a_server, _ = name[:100].partition("__")
    if kind == "tool" and server and of_a_server and not any(each.startswith(f"{server.lower()}__") for each in names):
        sentence += f" If {server} is an MCP server, it has listed no tools: see `mcp_server_down` in the log."
    if near := get_close_matches(name[:100].lower(), names, n=1, cutoff=0.7):
        return f"{sentence} Did you mean {names[near[0]]!r}?"
    if not names:
        return sentence
    listed = ", ".join(list(names.values())[:20])
    return f"{sentence} Choose from: {listed}{', …' if len(names) > 20 else '.'}"
