"""Members that run one after another, or all at once."""

from collections.abc import Sequence

from roundel_core.strategies.tasks import MemberRef, Result, Task, first_failure
from roundel_core.strategies.team import AsyncTeam, built_in


@built_in("sequential", "nested_sequential", least=1)
async def sequential(team: AsyncTeam, task: Task) -> Result:
    """Members run in order, each seeing the earlier outputs. The last one's output is the team's."""
    return await in_order(team, team.members, task)


@built_in(least=1)
async def parallel(team: AsyncTeam, task: Task) -> Result:
    """Members run at once on the same input, and one's failure stops no other. Outputs are keyed by id."""
    results = await team.run_all(team.members, task, reason="all members work at once")
    outputs = {it.id: each.output if each.success else None for it, each in zip(team.members, results, strict=True)}
    return first_failure(team.members, results) or Result(outputs)


@built_in(least=1, most=1)
async def nested(team: AsyncTeam, task: Task) -> Result:
    """One team or workflow runs as a step, on the input that its member maps for it."""
    return await team.run(team.members[0], task, reason="it is nested here")


@built_in(least=1, most=1)
async def tool_enhanced(team: AsyncTeam, task: Task) -> Result:
    """One agent works with every tool that is not denied."""
    return await team.run(team.members[0], task.directed(all_tools=True), reason="it has all the tools")


@built_in(least=1)
async def prompt_cached_sequential(team: AsyncTeam, task: Task) -> Result:
    """Members run in order behind one identical prefix, the input, which providers can cache."""
    result = await in_order(team, team.members, task.directed(shared=True))
    return Result({"output": result.output, "cached_tokens": result.cached_tokens}) if result.success else result


@built_in(least=2, takes=("gather",))
async def two_phase(team: AsyncTeam, task: Task) -> Result:
    """The first members gather at once. If they pass the gates, the others reason in order."""
    split = team.settings.gather or len(team.members) - 1
    gatherers, reasoners = team.members[:split], team.members[split:]
    findings = await team.run_all(gatherers, task, reason="it gathers")
    return first_failure(gatherers, findings) or await in_order(team, reasoners, task.given(*findings).ungated())


async def in_order(team: AsyncTeam, members: Sequence[MemberRef], task: Task) -> Result:
    """Run members one after another, each given the outputs of those before it."""
    output, cached_tokens = None, 0
    for member in members:
        result = await team.run(member, in_line(member, task), reason="it is next in the sequence")
        if member.stops(result):
            return result
        if member.spec.kind == "sleep":  # It has no output, so those after it go on from the one before it.
            continue
        output, cached_tokens = result.output if result.stands else output, cached_tokens + result.cached_tokens
        task = task.given(result)
    return Result(output, cached_tokens=cached_tokens)


def in_line(member: MemberRef, task: Task) -> Task:
    """Return the task for a member that alone follows the previous one. A review there may send that work back."""
    return task.directed(may_retry=True) if member.spec.review else task
