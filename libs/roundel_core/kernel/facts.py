"""What a step can see of its run: the facts that references and conditions look up, and a strategy's context."""

from collections.abc import Callable, Iterator, Mapping

from roundel_contracts.base import Json
from roundel_contracts.definitions import Member
from roundel_contracts.handoffs import StepDirectives
from roundel_core.kernel import write_gate
from roundel_core.kernel.inputs import DecisionContext
from roundel_core.kernel.run import RunState, Step
from roundel_core.strategies.tasks import Result, Task
from roundel_core.strategies.team import StrategyContext


class EarlierSteps(Mapping[str, Json]):
    """The `steps` that references see inside a team. The nearest team's latest run of a member wins.

    Steps are looked up lazily, so a reference costs the same however many steps there are.
    """

    def __init__(self, run: RunState, team: Step, own: Callable[[str], bool]) -> None:
        """`own` tells, by key, whether one of the team's own members is known to have ended."""
        self._run, self._team, self._own = run, team, own

    def find(self, id: str) -> Step | None:
        for scope, began in self._scopes():
            assert scope.team
            for turn in reversed(scope.team.turns_by_id.get(id, ())):
                if turn.step.ended and (self._own(turn.step.key) if began is None else turn.ended <= began):
                    return turn.step
            if id in scope.team.roster.by_id:
                break
        return None

    def output_of(self, step: Step) -> Json:
        """Return a step's output with reviewers' edits, except those made in members not yet known to have ended."""
        inside = f"{self._team.path}/"
        for by, value in reversed(step.edits):
            if not by.startswith(inside) or self._own(by.removeprefix(inside).partition("/")[0]):
                return value
        return step.output

    def __getitem__(self, id: str) -> Json:
        if (step := self.find(id)) is None:
            raise KeyError(id)
        return Result(step.output, step.error, skipped=step.skipped or "").facts() | {"output": self.output_of(step)}

    def __iter__(self) -> Iterator[str]:
        ids = (id for scope, _ in self._scopes() if scope.team for id in reversed(scope.team.turns_by_id))
        return (id for id in dict.fromkeys(ids) if self.find(id))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _scopes(self) -> Iterator[tuple[Step, int | None]]:
        around = ((outer, turn.began) for outer, _, turn in self._run.teams_around(self._team))
        return ((scope, began) for scope, began in ((self._team, None), *around) if not scope.is_for_each)


def inside(run: RunState, team: Step, own: Callable[[str], bool] = lambda key: True) -> dict[str, Json]:
    """Return the values that references and conditions can read inside a team."""
    steps = EarlierSteps(run, team, own)
    found: dict[str, Json] = {"steps": steps}
    found["input"] = next(each.input for each in run.and_ancestors(team) if not each.is_for_each)
    if item := next(((outer, turn) for outer, _, turn in run.teams_around(team) if outer.is_for_each), None):
        index = int(item[1].step.key)
        found = {"item": item[0].input[index], "index": index} | found
    return found | ({"output": steps.output_of(run.steps[team.given[-1]])} if team.given else {})


def result_of(step: Step) -> Result:
    seconds = (step.ended_at - step.started_at).total_seconds() if step.ended_at else 0
    cached = step.agent.cached_tokens if step.agent else 0
    skipped, refused = step.skipped or "", write_gate.was_refused(step)
    return Result(step.output, step.error, step.path, skipped, step.attempt.number, seconds, cached, refused)


def template_of(member: Member, directives: StepDirectives) -> Json:
    """Return the template that replaces a member's task input, if any. A member that a strategy created has none."""
    if member.for_each is not None or directives.written:
        return member.for_each
    if member.wait:
        return {"name": member.wait} | ({} if member.key is None else {"key": member.key})
    return (member.args or {}) if member.called else member.review or member.sleep or member.input


def strategy_context(run: RunState, step: Step, context: DecisionContext) -> StrategyContext:
    assert step.team
    task = Task(step.input, step.given)
    return StrategyContext(
        run=step.team.run,
        path=step.path,
        version=run.start.strategies.get(step.team.strategy, 1),
        settings=step.team.settings,
        members=step.team.roster.members,
        task=task.told(step.directives.note) if step.directives.note else task,
        tools=run.start.tools,
        definitions=run.start.definitions,
        max_nesting=context.max_nesting,
        max_fan_out=context.max_fan_out,
    )
