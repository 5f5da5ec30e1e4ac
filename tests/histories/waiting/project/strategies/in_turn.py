from roundel.strategies import Result, Task, Team, strategy


@strategy(least=3, most=3)
def in_turn(team: Team, task: Task) -> Result:
    """Each member is given what the one before it gave."""
    first, second, third = team.members
    return team.run(third, task.given(team.run(second, task.given(team.run(first, task)))))
