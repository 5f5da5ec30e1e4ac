"""Finds which values each member of a team reads, as far as its definition shows."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TypeAlias

from roundel_contracts.base import Json
from roundel_contracts.definitions import Agent, Condition, Member, Team, Workflow
from roundel_core.expressions.conditions import tests_in
from roundel_core.expressions.references import BadReference, ParsedReference, references_in
from roundel_core.members import member_entries
from roundel_core.strategies.team import STRATEGIES

Use: TypeAlias = tuple[str, ...]
"""A path into the facts, such as `("steps", "draft", "output", "payee")`."""

EVERYTHING: Use = ("*",)
"""The use of the whole input and all earlier outputs, as by an agent."""


def uses_by_member(
    team: Team | Member, definitions: Mapping[str, Agent | Team], *, items: bool = False
) -> Iterator[tuple[str, set[Use]]]:
    """Yield each member's id and uses. An edge's go under both its ends. With `items`, yield one item's."""
    reader = _Reader(definitions)
    if items and isinstance(team, Member):
        return iter([("item", reader.of_one_run(team, "item"))])
    return reader.by_member(team)


class _Reader:
    def __init__(self, definitions: Mapping[str, Agent | Team]) -> None:
        self._definitions = definitions
        self._of_teams: dict[int, set[Use]] = {}

    def by_member(self, team: Team | Member) -> Iterator[tuple[str, set[Use]]]:
        for place in member_entries(team):
            member = place.member
            uses = self.of_one_run(member, "input" if member.for_each is None else "item")
            if member.for_each is not None:
                uses = {use for use in uses if use[0] != "item"} | _referred_to(member.for_each)
            yield place.id, uses
        if isinstance(team, Workflow):
            for node in (node for node in team.nodes if node.type in ("condition", "output")):
                passed_on = {("output",)} if node.type == "output" and node.value is None else set()
                yield node.id, _tested(node.when) | _referred_to(node.value) | passed_on
            yield from ((end, _tested(edge.when)) for edge in team.edges for end in (edge.source, edge.to))

    def of_one_run(self, member: Member, input_is: str) -> set[Use]:
        """Return the uses of one run of a member. `input_is` names its input, unless it sets its own."""
        uses = _referred_to([member.args, member.input, member.review, member.sleep, member.key])
        definition = self._definitions.get(member.definition or "", member)
        if member.review:
            inner: set[Use] = {("output",)}
        elif isinstance(definition, Agent):
            inner = {EVERYTHING}
        else:
            inner = self._of_a_team(definition) if member.kind == "team" else set()
        if member.input is not None or input_is == "item":
            handed = {(input_is, *use[1:]) for use in inner if use[0] == "input" and member.input is None}
            return uses | handed | {use for use in inner if use[0] in ("steps", "item")}
        return uses | inner

    def _of_a_team(self, team: Team | Member) -> set[Use]:
        if id(team) not in self._of_teams:
            uses = {use for _, each in self.by_member(team) for use in each}
            uses |= {use for when in (team.when, *(case.when for case in team.cases)) for use in _tested(when)}
            uses |= {EVERYTHING} if team.strategy == "pipeline" or team.strategy not in STRATEGIES else set()
            own = {place.id for place in member_entries(team)}
            self._of_teams[id(team)] = {use for use in uses if use[0] != "steps" or use[1] not in own}
        return self._of_teams[id(team)]


def _referred_to(template: Json) -> set[Use]:
    uses: set[Use] = set()
    for _, text in references_in(template):
        with suppress(BadReference):
            found = ParsedReference.parse(text)
            uses.add(("steps", found.step, "output", *found.parts) if found.step else (found.root, *found.parts))
    return uses


def _tested(condition: Condition | bool | None) -> set[Use]:
    if isinstance(condition, dict):
        return {tuple(parts) for _, parts, _ in tests_in(condition)}
    return {EVERYTHING} if isinstance(condition, str) else set()
