"""Which of a team's members run before which, as far as its definition shows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from roundel_contracts.definitions import Edge, Member, Team, Workflow
from roundel_core.members import member_entries

SEQUENCES = ("sequential", "nested_sequential")
PIPELINE_ROLES = ("researcher", "planner", "executor", "reviewer", "release")

_IN_ORDER = (*SEQUENCES, "prompt_cached_sequential", "refinement", "teaching", "graph")
_ONE_OF = ("conditional", "multi_conditional")
_ONCE = (*_IN_ORDER, *_ONE_OF, "parallel", "nested", "tool_enhanced", "two_phase", "adaptive")


class MemberOrder:
    """The order of one team's members, by their ids. In a workflow, conditions and outputs have a place in it too."""

    def __init__(self, team: Team | Member) -> None:
        self.graph = team if isinstance(team, Workflow) and team.nodes else None
        self.is_open = team.strategy not in (*_ONCE, "debate", "pipeline")
        """True if a model or a user's code decides the order, so that any member may follow any."""
        self.repeats = self.graph is not None or team.strategy not in _ONCE
        """True if a member may run more than once."""
        self.chooses = team.strategy in (*_ONE_OF, "adaptive")
        """True if the team takes one branch of several."""
        self._team = team

    def before(self, one: str, other: str) -> bool:
        """Whether one ends before the other begins, in one pass through the team. An open order counts as written."""
        if self.graph:
            return other in self._following.get(one, ())
        return self._stage(one) < self._stage(other)

    def may_precede(self, one: str, other: str) -> bool:
        """Whether one can have ended when the other begins, in the same pass or an earlier round of a loop."""
        return one in self._ancestors[other] if self.graph else self.is_open or self.before(one, other)

    def excludes(self, one: str, other: str) -> bool:
        """Whether two members are branches of which the team takes at most one."""
        return self.chooses and one != other and self._stage(one) == self._stage(other)

    def _stage(self, id: str) -> int:
        """Return a member's stage. One that a strategy created is a plan's step, or a judge."""
        return self._stages.get(id, PIPELINE_ROLES.index("executor") if self._team.strategy == "pipeline" else -1)

    @cached_property
    def _stages(self) -> dict[str, int]:
        team, members = self._team, member_entries(self._team)
        gatherers = team.gather or len(members) - 1

        def stage(nth: int, role: str) -> int:
            match team.strategy:
                case "pipeline":
                    return PIPELINE_ROLES.index(role) if role in PIPELINE_ROLES else 0
                case "debate":
                    return role != "members"
                case "two_phase":
                    return 0 if nth < gatherers else nth
                case "adaptive":
                    return nth > 0
            return nth if team.strategy in _IN_ORDER or self.is_open else 0

        return {member.id: stage(nth, member.role) for nth, member in enumerate(members)}

    @cached_property
    def _following(self) -> dict[str, set[str]]:
        assert self.graph
        return leads_to(next(node.id for node in self.graph.nodes if node.type == "trigger"), self.graph.edges)

    @cached_property
    def _ancestors(self) -> defaultdict[str, set[str]]:
        assert self.graph
        sources = _sources(self.graph.edges)
        return defaultdict(set, {node.id: _leading_to({node.id}, sources) for node in self.graph.nodes})


def leads_to(start: str, edges: Iterable[Edge]) -> dict[str, set[str]]:
    """Map each node that `start` reaches to all the nodes after it, ignoring edges that loop back."""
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


def awaited(start: str, edges: Sequence[Edge]) -> dict[str, set[str]]:
    """Map each node to all that lead to it, other than through another round of its own loop."""
    after, sources = leads_to(start, edges), _sources(edges)
    back = _sources(edge for edge in edges if edge.to not in after[edge.source])
    loops = {head: {head, *last, *_leading_to(last, sources | {head: set()})} for head, last in back.items()}
    return {
        id: _leading_to({id}, sources | {head: sources[head] - back[head] for head in loops if id in loops[head]})
        for id in after
    }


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
