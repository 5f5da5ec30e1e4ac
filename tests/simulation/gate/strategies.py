"""Strategies as users write them. None of them holds any safety logic."""

from roundel.strategies import Result, Task, strategy

OWN_TASK = "zed"


@strategy(least=2)
def heedless(team, task):
    """Every member runs in order, whatever became of those before it."""
    for member in team.members:
        task = task.given(team.run(member, task))
    return Result("done")


@strategy(least=2)
def heedless_gathering(team, task):
    """All but the last run at once, and then the last, whatever became of them."""
    team.run_all(team.members[:-1], task)
    return team.run(team.members[-1], task)


@strategy(least=3, most=3)
def saga(team, task):
    """The third member undoes the first if the second fails."""
    post, refund, undo = team.members
    team.run(post, task)
    done = False
    try:
        done = team.run(refund, task).success
    finally:
        if not done:
            team.run(undo, task)
    return Result({"done": done})


@strategy(least=2, most=2)
def second_opinion(team, task):
    """The second member is asked only if the first is unsure."""
    first, second = team.members
    answer = team.run(first, task)
    if answer.passes(team.options.get("sure", 0.8)):
        return answer
    return team.run(second, task.given(answer).told("Check this."), reason="the first was unsure")


@strategy(least=1, most=2)
def twice(team, task):
    """The first member runs under two keys, and then the last under its own."""
    team.run(team.members[0], task, key="first")
    result = team.run(team.members[0], task, key="second")
    return team.run(team.members[1], task) if team.members[1:] else result


@strategy(least=1, most=2)
def own_task(team, task):
    """The first member is given a task that the strategy made up. The last has the team's."""
    result = team.run(team.members[0], Task(OWN_TASK))
    return team.run(team.members[1], task) if team.members[1:] else result


USERS = {each.about.name: each for each in (heedless, heedless_gathering, saga, second_opinion, twice, own_task)}
