"""A workflow. Its branches run at once, and a join waits for all that can still reach it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from roundel_contracts.definitions import Edge, Node, Workflow
from roundel_core.expressions.references import BadReference, fill
from roundel_core.strategies.basic import in_order, in_the_way
from roundel_core.strategies.keyed import Team
from roundel_core.strategies.marking import built_in
from roundel_core.strategies.work import Assignment, Result, Task

MAX_VISITS = 100
"""Of nodes, in a workflow that loops; or as many as it has."""


@built_in(most=0)
def graph(team: Team, task: Task) -> Result:
    """The nodes of a workflow run as its edges lead to them."""
    assert isinstance(team.settings, Workflow)
    return in_order(team, team.board.seats, task) if team.settings.steps else _Walk(team, task, team.settings).result()


def leads_to(start: str, edges: Iterable[Edge]) -> dict[str, set[str]]:
    """For each node that the start reaches, all that come after it. Edges that loop back are left out."""
    following, after = defaultdict(list), dict[str, set[str]]()
    for edge in edges:
        following[edge.source].append(edge.to)
    path = {start: iter(following[start])}
    while path:
        node = next(reversed(path))
        if onward := next((each for each in path[node] if each not in path and each not in after), None):
            path[onward] = iter(following[onward])
        else:
            del path[node]
            after[node] = {later for each in following[node] if each in after for later in (each, *after[each])}
    return after


def ancestors(workflow: Workflow) -> defaultdict[str, set[str]]:
    """For each node, all from which edges lead to it. In a loop, that is itself too."""
    sources = _sources(workflow.edges)
    return defaultdict(set, {node.id: _leading_to({node.id}, sources) for node in workflow.nodes})


def _sources(edges: Iterable[Edge]) -> defaultdict[str, set[str]]:
    sources = defaultdict[str, set[str]](set)
    for edge in edges:
        sources[edge.to].add(edge.source)
    return sources


def _leading_to(nodes: set[str], sources: defaultdict[str, set[str]]) -> set[str]:
    found = set[str]()
    while nodes := {source for each in nodes for source in sources[each]} - found:
        found |= nodes
    return found


def _awaited(start: str, edges: Sequence[Edge]) -> dict[str, set[str]]:
    """For each node, all that lead to it, other than by another round of a loop that it is in."""
    after, sources = leads_to(start, edges), _sources(edges)
    back = _sources(edge for edge in edges if edge.to not in after[edge.source])
    loops = {head: {head, *last, *_leading_to(last, sources | {head: set()})} for head, last in back.items()}
    return {
        id: _leading_to({id}, sources | {head: sources[head] - back[head] for head in loops if id in loops[head]})
        for id in after
    }


class _Walk:
    def __init__(self, team: Team, task: Task, workflow: Workflow) -> None:
        self._team, self._task, self._workflow = team, task, workflow
        self._nodes = {node.id: node for node in workflow.nodes}
        self._seats = {seat.id: seat for seat in team.board.seats}
        self._visits = Counter[str]()
        self._awaited: dict[str, set[str]] = {}
        self._shown: dict[str, str] = {}
        """For each review's step, the step whose output it was shown."""
        self._seen: dict[str, Result] = {}
        self._arrived: dict[str, list[Result]] = {}
        self._outputs: dict[str, Result] = {}

    def result(self) -> Result:
        start = next(node.id for node in self._nodes.values() if node.type == "trigger")
        last = Result()
        self._arrived[start], most = [Result(self._task.input)], self._workflow.max_nodes or MAX_VISITS
        while self._arrived:
            ready = {id: self._arrived.pop(id) for id in self._ready(start)}
            self._visits.update(ready.keys())
            if self._visits.total() > max(most, len(self._nodes)):
                message = f"The workflow was still looping, at {', '.join(ready)}, after {most} nodes."
                return Result.failure(
                    "too_many_nodes", f"{message} Give the loop a condition that ends it, or raise max_nodes."
                )
            if doubted := next((id for id in ready if id in self._seen and self._seen[id].in_doubt), None):
                message = f"It is not known whether a write in {doubted} took effect, so the loop does not repeat it."
                return Result.failure("unknown_outcome", message)
            work = [self._assignment(id, came) for id, came in ready.items() if id in self._seats]
            results = self._team.run_each(work)
            if failure := in_the_way([each.seat for each in work], results):
                return failure
            self._seen |= {each.seat.id: result for each, result in zip(work, results, strict=True)}
            for each, result in zip(work, results, strict=True):
                self._correct(each, result)
            last = next((each for each in reversed(results) if each.stands), last)
            try:
                for id, came in ready.items():
                    self._leave(self._nodes[id], came)
            except BadReference as error:
                return Result.failure("bad_reference", str(error))
        outputs = {id: each.output for id, each in self._outputs.items()}
        return Result(outputs if len(outputs) > 1 else next(iter(outputs.values()), last.output))

    def _ready(self, start: str) -> list[str]:
        if len(self._arrived) == 1:
            return list(self._arrived)
        self._awaited = self._awaited or _awaited(start, self._workflow.edges)
        return [id for id in self._arrived if self._awaited[id].isdisjoint(self._arrived)]

    def _correct(self, asked: Assignment, result: Result) -> None:
        """What a review passes on stands for the output that it was shown."""
        if asked.seat.member.review and result.success and asked.task.earlier:
            self._shown[result.step] = path = asked.task.earlier[-1]
            paths = {path}
            while path in self._shown:
                paths.add(path := self._shown[path])
            self._seen |= {id: replace(it, output=result.output) for id, it in self._seen.items() if it.step in paths}

    def _assignment(self, id: str, came: Sequence[Result]) -> Assignment:
        sources = ", ".join(each.step.rpartition("/")[2] for each in came if each.step) or "the trigger"
        task, node = self._task.given(*came), self._nodes[id]
        if node.review and len(came) > 1:
            task = replace(task, earlier=()).briefed(
                shown={it.step.rpartition("/")[2] or "input": it.output for it in came}
            )
        elif node.review and self._follows_alone(id):
            task = task.briefed(may_retry=True)
        return Assignment(self._seats[id], task, self._key(id), f"an edge leads here from {sources}")

    def _follows_alone(self, id: str) -> bool:
        """Whether each node that leads here leads nowhere else, so that nothing but this has seen its result."""
        sources = {edge.source for edge in self._workflow.edges if edge.to == id}
        out = [edge for edge in self._workflow.edges if edge.source in sources]
        return all(edge.to == id and edge.when is None and self._nodes[edge.source].works for edge in out)

    def _leave(self, node: Node, came: list[Result]) -> None:
        carried = [self._seen[node.id]] if node.works else came
        outcome = carried[-1].stands
        if node.type == "output":
            value = came[-1].output if node.value is None else fill(node.value, self._facts(came))
            self._outputs[node.id] = Result(value)
        elif node.type == "condition":
            outcome = node.when is None or self._team.holds(node.when, self._facts(came), key=self._key(node.id))
        for nth, edge in enumerate(each for each in self._workflow.edges if each.source == node.id):
            if edge.when is None or isinstance(edge.when, bool):
                taken = outcome == (edge.when is not False) or (edge.when is None and node.type != "condition")
            else:
                taken = self._team.holds(edge.when, self._facts(carried), key=f"{self._key(node.id)}-edge-{nth + 1}")
            if taken:
                self._arrived.setdefault(edge.to, []).extend(
                    each for each in carried if each not in self._arrived[edge.to]
                )

    def _facts(self, came: Sequence[Result]) -> dict[str, object]:
        return self._team.facts(self._seen, came[-1])

    def _key(self, id: str) -> str:
        return id if self._visits[id] == 1 else f"{id}-visit-{self._visits[id]}"
