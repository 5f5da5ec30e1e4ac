"""One member of several runs: by a condition, or by another member's word."""

import re

from roundel_core.agent.answers import json_in
from roundel_core.strategies.tasks import MemberRef, Result, Task
from roundel_core.strategies.team import AsyncTeam, built_in
from roundel_values.json_values import as_text, shorten


@built_in(most=0, needs=("when", "then"), takes=("else",))
async def conditional(team: AsyncTeam, task: Task) -> Result:
    """`then` runs if `when` holds, and `else` if not."""
    assert team.settings.when is not None
    held = await team.holds(team.settings.when)
    return await _run(
        team, team.role("then" if held else "else"), task, f"the condition {'held' if held else 'did not hold'}"
    )


@built_in(most=0, needs=("cases",), takes=("default",))
async def multi_conditional(team: AsyncTeam, task: Task) -> Result:
    """The first case that holds runs, or else the default."""
    branches = [branch for branch in team.context.members if branch.role == "cases"]
    for nth, (case, branch) in enumerate(zip(team.settings.cases, branches, strict=True), 1):
        if await team.holds(case.when, key=f"judge-{nth}"):
            return await _run(team, branch, task, f"case {nth} held")
    return await _run(team, team.role("default"), task, "no case held")


@built_in(least=2)
async def adaptive(team: AsyncTeam, task: Task) -> Result:
    """The first member classifies the task, and the specialist that it names runs."""
    classifier, *specialists = team.members
    question = f"Which of these should take this? Answer with its name alone.\n{roster(specialists)}"
    choice = await team.run(classifier, task.told(question).ungated(), reason="it classifies the task")
    if not choice.success:
        return choice
    if len(named := _named_in(choice, specialists)) != 1:
        said, known = shorten(as_text(choice.output), 200), ", ".join(each.id for each in specialists)
        return Result.failure("no_specialist", f"{classifier.id} answered {said!r}, and not exactly one of {known}.")
    return await team.run(named[0], task, reason=f"{classifier.id} chose it")


def roster(members: list[MemberRef]) -> str:
    return "\n".join(f"- {each.id}: {shorten(each.description, 300)}".removesuffix(": ") for each in members)


async def _run(team: AsyncTeam, member: MemberRef | None, task: Task, reason: str) -> Result:
    """Run the chosen branch, or pass the previous output through if there is none."""
    return await team.run(member, task, reason=reason) if member else Result(team.facts().get("output"))


def _named_in(choice: Result, specialists: list[MemberRef]) -> list[MemberRef]:
    """Return the specialists that an answer names. An exact value wins over a mere mention."""
    value = json_in(choice.output)
    values = {as_text(each).strip().lower() for each in (value.values() if isinstance(value, dict) else [value])}
    words = set(re.findall(r"[\w-]+", as_text(choice.output).lower()))
    exact, mentioned = ([each for each in specialists if each.id.lower() in said] for said in (values, words))
    return exact or mentioned
