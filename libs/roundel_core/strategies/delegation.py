"""Members that hand tasks on to each other."""

from roundel_contracts.base import Json
from roundel_core.agent.answers import json_in
from roundel_core.error_messages import unknown
from roundel_core.strategies.conditional import roster
from roundel_core.strategies.tasks import Assignment, MemberRef, Result, Task, first_failure
from roundel_core.strategies.team import AsyncTeam, built_in

MAX_DELEGATIONS = 20
"""The most tasks that one answer may delegate."""

_DELEGATE = 'To hand work to these, answer only with {"tasks": [{"to": NAME, "task": TEXT}]}. Otherwise just answer.'


@built_in(least=2)
async def delegation_chain(team: AsyncTeam, task: Task) -> Result:
    """The first member hands tasks to the others, who may do so too. Each sums up what it gets back."""
    coordinator, *specialists = team.members
    return await _answer(team, Assignment(coordinator, task, coordinator.id, "it coordinates"), specialists, ())


async def _answer(team: AsyncTeam, asked: Assignment, others: list[MemberRef], place: tuple[int, ...]) -> Result:
    """Run a member and, if it delegates, its tasks and its summary of them. No task goes back to a delegator."""
    member, most = asked.member, team.context.max_nesting
    offer = asked.task.told(f"{_DELEGATE}\n{roster(others)}").directed(may_delegate=True)
    may_delegate = others and len(place) < most
    answer = await team.run(member, offer if may_delegate else asked.task, key=asked.key, reason=asked.reason)
    if not answer.hands_on:
        return answer
    tasks, known = json_in(answer.output)["tasks"], {each.id: each for each in others}
    too_deep = f"Work is handed on at most {most} deep (ROUNDEL_MAX_NESTING)."
    if flaw := _flaw_in(tasks, known) if len(place) < most else too_deep:
        return Result.failure("bad_delegation", f"{member.id} cannot hand that on. {flaw}", answer.output)

    async def hand_on(taker: MemberRef, input: Json, place: tuple[int, ...]) -> Result:
        task, key = Task(input).given(answer).directed(by_model=True), "-".join(["task", *map(str, place), taker.id])
        rest = [other for other in others if other is not taker]
        return await _answer(team, Assignment(taker, task, key, f"{member.id} delegated it"), rest, place)

    takers = [known[each["to"]] for each in tasks]
    results = await team.gather(hand_on(it, tasks[nth]["task"], (*place, nth + 1)) for nth, it in enumerate(takers))
    closing = asked.task.given(*results).told("Those are the results of what you handed on. Give your answer.")
    return first_failure(takers, results) or await team.run(
        member, closing.taking_over(answer), key=f"{asked.key}-synthesis", reason="it sums up"
    )


def _flaw_in(tasks: Json, known: dict[str, MemberRef]) -> str | None:
    if not known:
        return "Nobody is left to take it."
    if not isinstance(tasks, list) or not 0 < len(tasks) <= MAX_DELEGATIONS:
        return f"`tasks` must be a list of 1 to {MAX_DELEGATIONS}."
    for each in tasks:
        if not isinstance(each, dict) or not isinstance(each.get("to"), str) or "task" not in each:
            return "Each task needs `to` and `task`."
        if each["to"] not in known:
            return unknown("specialist", each["to"], known)
    return None
