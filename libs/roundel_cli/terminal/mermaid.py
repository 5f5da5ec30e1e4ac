"""A definition as a Mermaid flowchart."""

import re
from collections.abc import Iterator
from itertools import pairwise

from roundel_contracts.definitions import Agent, Member, Team, Workflow
from roundel_core.members import MemberEntry, member_entries
from roundel_values.json_values import as_text, shorten

_CHAINS = ("sequential", "nested_sequential", "prompt_cached_sequential", "refinement", "teaching", "graph")
_LINE = ("researcher", "planner", "executor", "reviewer", "release")
_SHAPES = {"trigger": '(["{}"])', "output": '(["{}"])', "condition": '{{"{}"}}', "review": '[/"{}"/]'}

Arrow = tuple[str, str, str]
"""An edge's source, target and label. The team's own start has the empty id."""


def mermaid(definition: Agent | Team) -> str:
    if isinstance(definition, Agent):
        lines = [_box("n", definition.name, definition.kind)]
        lines += [
            f"n --> {_box(f'n_{nth}', name, 'tool')}"
            for nth, name in enumerate((*definition.tools, *definition.agents))
        ]
    else:
        lines = list(_team(definition, "n"))
    return "\n".join(["flowchart TD", *(f"    {line}" for line in lines)])


def _team(team: Team | Member, name: str) -> Iterator[str]:
    members, nodes = member_entries(team), team.nodes if isinstance(team, Workflow) else ()
    ids = {
        id: f"{name}_{nth}"
        for nth, id in enumerate(["", *(each.id for each in members), *(n.id for n in nodes if not n.works)])
    }
    yield from () if nodes else [_box(ids[""], team.strategy or "", "trigger")]
    for node in (each for each in nodes if not each.works):
        yield _box(ids[node.id], f"{node.id}: {as_text(node.when)}" if node.when else node.id, node.type)
    for _, id, member in members:
        label = f"{id}, for each" if member.for_each is not None else id
        if member.strategy:
            yield from (
                f'subgraph {ids[id]} ["{_text(label)}"]',
                *(f"    {it}" for it in _team(member, ids[id])),
                "end",
            )
        else:
            yield _box(ids[id], label if id == member.name else f"{label}: {member.name}", member.kind)
    for source, target, label in _arrows(team, members):
        yield f"{ids[source]} -->{f'|{_text(label)}|' if label else ''} {ids[target]}"


def _arrows(team: Team | Member, members: list[MemberEntry]) -> list[Arrow]:
    ids = [each.id for each in members]
    if isinstance(team, Workflow) and team.nodes:
        return [(edge.source, edge.to, "" if edge.when is None else as_text(edge.when)) for edge in team.edges]
    if team.strategy in _CHAINS:
        return _chain(["", *ids])
    if team.strategy == "pipeline":
        roles = {each.role: each.id for each in members}
        back = [
            (roles["reviewer"], roles[role], "retry")
            for role in ("planner", "executor")
            if {role, "reviewer"} <= roles.keys()
        ]
        return _chain(["", *(roles[role] for role in _LINE if role in roles)]) + back
    if team.strategy in ("adaptive", "delegation_chain"):
        return [("", ids[0], ""), *((ids[0], id, "") for id in ids[1:])]
    if team.strategy == "two_phase":
        split = team.gather or len(ids) - 1
        return [arrow for id in ids[:split] for arrow in _chain(["", id, ids[split]])] + _chain(ids[split:])
    whens = iter([team.when] if team.then else [case.when for case in team.cases])
    return [("", each.id, "" if each.role == "members" else as_text(next(whens, each.role))) for each in members]


def _chain(ids: list[str]) -> list[Arrow]:
    return [(source, target, "") for source, target in pairwise(ids)]


def _box(id: str, label: str, kind: str) -> str:
    return id + _SHAPES.get(kind, '["{}"]').format(_text(label))


def _text(text: str) -> str:
    """Escape as entities all that Mermaid could take for its own syntax."""
    return re.sub(r"[^\w ,.:?=*-]", lambda found: f"#{ord(found[0])};", shorten(text, 80))
