"""The members of a team or a workflow, under whichever keys they are written."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from roundel_contracts.definitions import Agent, Member, TeamOptions, Workflow
from roundel_contracts.problems import Path


class MemberEntry(NamedTuple):
    path: Path
    id: str
    member: Member

    @property
    def role(self) -> str:
        """`members`, `then`, `else`, `cases`, `default`, `nodes`, `steps`, or one of `roles`."""
        return str(self.path[1] if self.path[0] == "roles" else self.path[0])


def member_entries(holder: Agent | TeamOptions) -> list[MemberEntry]:
    """The direct members of a definition. The log refers to them by index, so the order must never change."""
    if isinstance(holder, Agent):
        return []
    found: list[tuple[Path, Member | None]] = [(("members", nth), each) for nth, each in enumerate(holder.members)]
    found += [(("then",), holder.then), (("else",), holder.otherwise)]
    found += [(("cases", nth, "then"), case.then) for nth, case in enumerate(holder.cases)]
    found += [(("default",), holder.default), *((("roles", role), each) for role, each in holder.roles.items())]
    if isinstance(holder, Workflow):
        found += [(("nodes", nth), node) for nth, node in enumerate(holder.nodes) if node.works]
        found += [(("steps", nth), each) for nth, each in enumerate(holder.steps)]
    written = [(path, member) for path, member in found if member]
    ids = _ids([(member.id, str(path[1]) if path[0] == "roles" else member.name) for path, member in written])
    return [MemberEntry(path, id, member) for (path, member), id in zip(written, ids, strict=True)]


def walk_members(holder: Agent | TeamOptions, path: Path = ()) -> Iterator[tuple[Path, Member]]:
    """Every member of a definition at any depth, with its path."""
    for place in member_entries(holder):
        yield (*path, *place.path), place.member
        yield from walk_members(place.member, (*path, *place.path)) if place.member.strategy else ()


def _ids(wanted: Sequence[tuple[str | None, str]]) -> list[str]:
    """The members' ids. Members without one that share a name become `name`, `name-2` and so on."""
    taken = {id for id, _ in wanted}
    counts: dict[str, int] = {}
    ids = []
    for chosen, name in wanted:
        while chosen is None:
            count = counts[name] = counts.get(name, 0) + 1
            candidate = name if count == 1 else f"{name}-{count}"
            chosen = None if candidate in taken else candidate
        taken.add(chosen)
        ids.append(chosen)
    return ids
