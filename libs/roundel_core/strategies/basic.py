"""One after another, and all at once."""

from collections.abc import Sequence

from roundel_core.strategies.keyed import Team
from roundel_core.strategies.marking import built_in
from roundel_core.strategies.work import Result, Seat, Task


@built_in("nested_sequential", least=1)
def sequential(team: Team, task: Task) -> Result:
    """Members run in order, each seeing the earlier outputs. The last one's output is the team's."""
    return in_order(team, team.members, task)


@built_in(least=1)
def parallel(team: Team, task: Task) -> Result:
    """Members run at once on the same input, and one's failure stops no other. Outputs are keyed by id."""
    results = team.run_all(team.members, task, reason="all members work at once")
    outputs = {seat.id: each.output if each.success else None for seat, each in zip(team.members, results, strict=True)}
    return in_the_way(team.members, results) or Result(outputs)


@built_in(least=1, most=1)
def nested(team: Team, task: Task) -> Result:
    """One team or workflow runs as a step, on the input that its member maps for it."""
    return team.run(team.members[0], task, reason="it is nested here")


@built_in(least=1, most=1)
def tool_enhanced(team: Team, task: Task) -> Result:
    """One agent works with every tool that is not denied."""
    return team.run(team.members[0], task.briefed(all_tools=True), reason="it has all the tools")


@built_in(least=1)
def prompt_cached_sequential(team: Team, task: Task) -> Result:
    """Members run in order behind one identical prefix, the input, which providers can cache."""
    result = in_order(team, team.members, task.briefed(shared=True))
    cached = sum(done.result.cached_tokens for done in team.board.done.values())
    return Result({"output": result.output, "cached_tokens": cached}) if result.success else result


@built_in(least=2, takes=("gather",))
def two_phase(team: Team, task: Task) -> Result:
    """The first members gather at once. If they pass the gates, the others reason in order."""
    split = team.settings.gather or len(team.members) - 1
    gatherers, reasoners = team.members[:split], team.members[split:]
    findings = team.run_all(gatherers, task, reason="it gathers")
    return in_the_way(gatherers, findings) or in_order(team, reasoners, task.given(*findings).ungated())


def in_order(team: Team, members: Sequence[Seat], task: Task) -> Result:
    output = None
    for member in members:
        result = team.run(member, in_line(member, task), reason="it is next in the sequence")
        if member.stops(result):
            return result
        output = result.output if result.stands else output
        task = task.given(result)
    return Result(output)


def in_line(member: Seat, task: Task) -> Task:
    """For a member that nothing stands beside, and that is sure to come again after the one before it."""
    return task.briefed(may_retry=True) if member.member.review else task


def in_the_way(members: Sequence[Seat], results: Sequence[Result]) -> Result | None:
    """The first failure that the team may not go past; a refusal before any other."""
    stopping = [each for seat, each in zip(members, results, strict=True) if seat.stops(each)]
    return min(stopping, key=lambda each: not each.refused, default=None)
