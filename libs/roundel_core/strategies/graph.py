"""The strategy of a YAML workflow. Branches run independently, and a join waits for all that can still reach it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from roundel_contracts.base import Json
from roundel_contracts.definitions import Condition, Edge, Node, Workflow
from roundel_core.expressions.conditions import tests_in
from roundel_core.expressions.references import BadReference, fill
from roundel_core.strategies.basic import in_order
from roundel_core.strategies.order import awaited
from roundel_core.strategies.tasks import Result, Task
from roundel_core.strategies.team import AsyncTeam, StopTeam, built_in

MAX_VISITS = 100
"""The default limit on node visits. A workflow may always visit each of its nodes once."""


@built_in(most=0, versions=2)
async def graph(team: AsyncTeam, task: Task) -> Result:
    """The nodes of a workflow run as its edges lead to them.

    Version 1 runs them in rounds, and takes an edge with no `when` from a review that was not approved.
    """
    assert isinstance(team.settings, Workflow)
    if team.settings.steps:
        return await in_order(team, team.context.members, task)
    return await _Walk(team, task, team.settings).result()


class _Token(NamedTuple):
    """What an edge brings to a node."""

    route: tuple[int, ...]
    """The edges that the token came by. Tokens sort by this, so that no prompt depends on which branch was faster."""
    results: Sequence[Result]
    past: frozenset[str]
    """The unapproved reviews that the token left by an edge for that case."""

    @property
    def rank(self) -> tuple[int, tuple[int, ...]]:
        return len(self.route), self.route


class _Walk:
    def __init__(self, team: AsyncTeam, task: Task, workflow: Workflow) -> None:
        self._team, self._task, self._workflow = team, task, workflow
        self._nodes = {node.id: node for node in workflow.nodes}
        self._members = {member.id: member for member in team.context.members}
        self._leaving = defaultdict[str, list[Edge]](list)
        for edge in workflow.edges:
            self._leaving[edge.source].append(edge)
        self._start = next(node.id for node in workflow.nodes if node.type == "trigger")
        self._awaited: dict[str, set[str]] = {}
        self._visits = Counter[str]()
        self._arrived = {self._start: [_Token((), [Result(task.input)], frozenset())]}
        self._running: set[str] = set()
        self._judged = Counter[str]()
        """How many edges to each node a model is still judging."""
        self._unapproved: dict[str, str] = {}
        """The step of each review node whose latest visit was not approved."""
        self._outputs: dict[str, Json] = {}
        self._last = _Token((), [Result()], frozenset())

    async def result(self) -> Result:
        await self._visit_all_that_are_ready()
        outputs = {id: self._outputs[id] for id in self._nodes if id in self._outputs}
        return Result(outputs if len(outputs) > 1 else next(iter(outputs.values()), self._last.results[0].output))

    async def _visit_all_that_are_ready(self) -> None:
        ready = {id: _joined(self._arrived.pop(id)) for id in self._ready()}
        self._running.update(ready)
        self._visits.update(ready.keys())
        if self._visits.total() > max(most := self._workflow.max_nodes or MAX_VISITS, len(self._nodes)):
            message = f"The workflow was still looping, at {', '.join(ready)}, after {most} nodes."
            remedy = "Give the loop a condition that ends it, or raise max_nodes."
            raise StopTeam(Result.failure("too_many_nodes", f"{message} {remedy}"))
        await self._team.gather(self._visit(self._nodes[id], token) for id, token in ready.items())

    def _ready(self) -> list[str]:
        held = {*self._running, *+self._judged}
        busy = {*self._arrived, *held}
        if len(busy) <= 1:
            return [id for id in self._arrived if id not in held]
        if self._running and self._team.context.version == 1:
            return []
        self._awaited = self._awaited or awaited(self._start, self._workflow.edges)
        ready = [id for id in self._arrived if id not in held and self._awaited[id].isdisjoint(busy)]
        return sorted(ready, key=lambda node: min(token.rank for token in self._arrived[node]))

    async def _visit(self, node: Node, token: _Token) -> None:
        key = node.id if self._visits[node.id] == 1 else f"{node.id}-visit-{self._visits[node.id]}"
        if node.type == "sleep":  # It has no output, and passes on what reaches it.
            return await self._leave(node, token, (await self._work(node, token, key)).stands, key)
        if node.works:
            token = token._replace(results=[await self._work(node, token, key)])
        previous = token.results[-1]
        outcome = previous.stands
        if node.works and outcome and token.rank >= self._last.rank:
            self._last = token
        elif node.type == "output":
            self._outputs[node.id] = self._value(node, previous)
        elif node.type == "condition":
            outcome = node.when is None or await self._team.holds(node.when, previous, key=key)
        return await self._leave(node, token, outcome, key)

    async def _leave(self, node: Node, token: _Token, outcome: bool, key: str) -> None:
        """Follow a node's edges. One that a model judges holds up only what it leads to."""

        async def follow(nth: int, edge: Edge) -> None:
            if await self._is_taken(node, edge, outcome, token.results[-1], f"{key}-edge-{nth + 1}"):
                past = token.past | {path for id, path in self._unapproved.items() if _names(id, node, edge)}
                self._arrived.setdefault(edge.to, []).append(_Token((*token.route, nth), token.results, past))

        async def judge(nth: int, edge: Edge) -> None:
            await follow(nth, edge)
            self._judged[edge.to] -= 1
            await self._visit_all_that_are_ready()

        judging = []
        for nth, edge in enumerate(self._leaving[node.id]):
            if isinstance(edge.when, str) and self._team.context.version > 1:
                self._judged[edge.to] += 1
                judging.append(judge(nth, edge))
            else:
                await follow(nth, edge)
        self._running.remove(node.id)
        onward = self._visit_all_that_are_ready()
        await (self._team.gather([*judging, onward]) if judging else onward)

    async def _work(self, node: Node, token: _Token, key: str) -> Result:
        came, member = token.results, self._members[node.id]
        sources = ", ".join(_key_of(each) for each in came if each.step) or "the trigger"
        task = self._task.given(*came).directed(past=tuple(sorted(token.past)))
        if node.review and len(came) > 1:
            shown = {_key_of(each) or "input": self._team.facts(each)["output"] for each in came}
            task = replace(task, earlier=()).directed(shown=shown)
        elif node.review and self._follows_alone(node.id):
            task = task.directed(may_retry=True)
        result = await self._team.run(member, task, key=key, reason=f"an edge leads here from {sources}")
        if member.stops(result):
            raise StopTeam(result)
        self._unapproved.pop(node.id, None)
        if node.review and not result.stands:
            self._unapproved[node.id] = result.step
        return result

    async def _is_taken(self, node: Node, edge: Edge, outcome: bool, previous: Result, key: str) -> bool:
        if edge.when is None:
            decides = node.type == "condition" or (node.review and self._team.context.version > 1)
            return outcome or not decides
        if isinstance(edge.when, bool):
            return outcome == edge.when
        return await self._team.holds(edge.when, previous, key=key)

    def _value(self, node: Node, previous: Result) -> Json:
        facts = self._team.facts(previous)
        try:
            return facts["output"] if node.value is None else fill(node.value, facts)
        except BadReference as error:
            raise StopTeam(Result.failure("bad_reference", str(error))) from None

    def _follows_alone(self, id: str) -> bool:
        """Whether each node that leads here leads nowhere else, so that nothing but this has seen its result."""
        sources = {edge.source for edge in self._workflow.edges if edge.to == id}
        out = [edge for source in sources for edge in self._leaving[source]]
        made_it = all(self._nodes[source].works and self._nodes[source].type != "sleep" for source in sources)
        return made_it and all(edge.to == id and edge.when is None for edge in out)


def _joined(tokens: list[_Token]) -> _Token:
    tokens.sort(key=lambda token: token.rank)
    results = {result.step: result for token in tokens for result in token.results}
    return _Token(tokens[-1].route, list(results.values()), frozenset().union(*(token.past for token in tokens)))


def _names(review: str, node: Node, edge: Edge) -> bool:
    """Whether an edge was taken because of how this very review came out."""
    tested: list[Condition | bool | None] = [edge.when, node.when if node.type == "condition" else None]
    paths = [parts for each in tested if isinstance(each, dict) for _, parts, _ in tests_in(each)]
    return (node.id == review and edge.when is False) or ["steps", review, "success"] in paths


def _key_of(result: Result) -> str:
    return result.step.rpartition("/")[2]
