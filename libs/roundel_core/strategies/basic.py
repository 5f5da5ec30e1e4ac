"""One after another, and all at once."""

from roundel_core.strategies.keyed import Result, Task, Team, strategy


@strategy
def sequential(team: Team, task: Task) -> Result:
    """Members run in order, each seeing the earlier outputs. The last one's output is the team's."""
    output = None
    for member in team.members:
        result = team.run(member, task, reason="it is next in the sequence")
        if result.success:
            output = output if result.skipped else result.output
        elif not member.optional:
            return result
        task = task.given(result)
    return Result(output)


@strategy
def parallel(team: Team, task: Task) -> Result:
    """Members run at once on the same input, and one's failure stops no other. Outputs are keyed by id."""
    results = team.run_all(team.members, task, reason="all members work at once")
    for member, result in zip(team.members, results, strict=True):
        if not result.success and not member.optional:
            return result
    return Result({member.id: result.output for member, result in zip(team.members, results, strict=True)})
