from roundel.strategies import Result, Task, Team, strategy


@strategy
def own(team: Team, task: Task) -> Result:
    """All answer, and then the second again."""
    return team.run(team.members[1], task.given(*team.run_all(team.members, task, key="first")), key="second")
