"""`for_each`: one member over a list, so many items at once."""

from roundel_contracts.base import Failure, Json
from roundel_contracts.definitions import Member
from roundel_core.strategies.tasks import Result, Task
from roundel_core.strategies.team import FOR_EACH, AsyncTeam, built_in


@built_in(FOR_EACH)
async def for_each(team: AsyncTeam, task: Task) -> Result:
    """The member runs for each item of the input, until more than `max_failures` have failed."""
    assert isinstance(team.settings, Member) and team.settings.concurrency
    (member,), most = team.members, team.settings.max_failures or 0
    items, results, errors = enumerate(task.input), dict[int, Result](), dict[int, Failure]()

    async def lane() -> None:
        while len(errors) <= most and (due := next(items, None)):
            index, item = due
            one = Task(item, directives=task.directives)
            result = results[index] = await team.run(member, one, key=str(index), reason=f"it takes item {index}")
            if not result.stands:
                errors[index] = result.error or Failure(code="rejected", message=result.skipped, step=result.step)

    await team.gather(lane() for _ in range(min(team.settings.concurrency, len(task.input))))
    output = [_outcome(index, results[index], errors.get(index)) for index in sorted(results)]
    if len(errors) <= most:
        return Result(output)
    message = f"{len(errors)} items failed, and max_failures is {most}. The first: {errors[min(errors)].message}"
    retryable = all(error.retryable for error in errors.values())
    return Result(output, Failure(code="too_many_failures", message=message, retryable=retryable))


def _outcome(index: int, result: Result, error: Failure | None) -> dict[str, Json]:
    output = None if error else result.output
    return {"index": index, "success": not error, "output": output, "error": error and error.model_dump()}
