"""Members that answer each other in rounds."""

import re

from roundel_contracts.base import Json
from roundel_core.agent.answers import json_in
from roundel_core.strategies.tasks import MemberRef, Result, Task, first_failure, no_answer
from roundel_core.strategies.team import AsyncTeam, built_in
from roundel_values.json_values import as_text

_REPLY = "Those are the last round's answers. Give yours again. Begin with AGREE if you agree with all the others."
_SYNTHESISE = "Those are the debate's final answers. Give one answer, and say plainly where they still differ."


@built_in(least=2, takes=("rounds", "roles"))
async def debate(team: AsyncTeam, task: Task) -> Result:
    """Members answer each other until they agree or the rounds run out. Then one sums up, keeping the dissent."""
    speakers, heard, turns = team.members, task, dict[str, list[Result]]()

    async def speak(member: MemberRef, task: Task, key: str, reason: str) -> Result:
        own = turns.setdefault(member.id, [])
        own.append(await team.run(member, task.taking_over(*own) if own else task, key=key, reason=reason))
        return own[-1]

    for round in range(1, (team.settings.rounds or 3) + 1):
        reason = f"it speaks in round {round}"
        results = await team.gather(speak(each, heard, f"round-{round}-{each.id}", reason) for each in speakers)
        answers = {member.id: each for member, each in zip(speakers, results, strict=True) if each.stands}
        if failure := first_failure(speakers, results) or (None if answers else no_answer(results)):
            return failure
        speakers, dissent = [member for member in speakers if member.id in answers], _dissent(answers, round)
        if not dissent:
            break
        heard = task.given(*answers.values()).told(_REPLY)
    closing = task.given(*answers.values()).told(_SYNTHESISE).ungated()
    chair = team.role("synthesizer") or next((each for each in speakers if not each.spec.called), speakers[0])
    synthesis = await speak(chair, closing, "synthesis", "it sums up")
    outcome = {"answer": synthesis.output, "agreed": not dissent, "rounds": round, "dissent": dissent}
    return Result(outcome) if synthesis.success else synthesis


def _dissent(answers: dict[str, Result], round: int) -> dict[str, Json]:
    """Return the dissenting answers: none if all match, and otherwise all that do not say that they agree."""
    if len({" ".join(as_text(each.output).lower().split()) for each in answers.values()}) == 1:
        return {}
    return {id: each.output for id, each in answers.items() if round == 1 or not _agrees(json_in(each.output))}


def _agrees(answer: Json) -> bool:
    if isinstance(answer, dict):
        return answer.get("agree") is True
    return bool(re.match(r"\W*AGREED?\b", as_text(answer), re.IGNORECASE))
