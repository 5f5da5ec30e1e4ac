"""Members that take a task over from each other."""

from roundel_core.strategies.basic import in_line
from roundel_core.strategies.tasks import Result, Task, no_answer
from roundel_core.strategies.team import AsyncTeam, built_in

_SAY_HOW_SURE = "End with a line such as `Confidence: 0.8`, from 0 to 1; in JSON, give a `confidence`."


@built_in(least=2, most=2, takes=("confidence",))
async def teaching(team: AsyncTeam, task: Task) -> Result:
    """The junior tries; the expert takes over if the attempt falls short."""
    junior, expert = team.members
    attempt = await team.run(junior, task.told(_SAY_HOW_SURE), reason="the junior tries first")
    if attempt.passes(team.confidence):
        return attempt
    task = task.given(attempt).told("That attempt fell short. Take over from it.").taking_over()
    return await team.run(expert, task, reason="the first attempt fell short")


@built_in(least=2)
async def refinement(team: AsyncTeam, task: Task) -> Result:
    """Each member revises what the one before it produced."""
    draft = None
    for member in team.members:
        revising = task.given(draft).told("Revise that draft, and give the whole of it.") if draft else task
        reason = "it revises the draft" if draft else "it writes the first draft"
        result = await team.run(member, in_line(member, revising).taking_over(), reason=reason)
        if member.stops(result):
            return result
        draft = result if result.stands else draft
    return draft or no_answer([result])
