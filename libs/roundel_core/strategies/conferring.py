"""Members that answer, correct and instruct each other."""

import re

from roundel_contracts.base import Json
from roundel_contracts.problems import unknown
from roundel_contracts.values import as_text
from roundel_core.agent.answers import json_in
from roundel_core.strategies.basic import in_line, in_the_way
from roundel_core.strategies.branching import roster
from roundel_core.strategies.keyed import Team
from roundel_core.strategies.marking import built_in
from roundel_core.strategies.work import Assignment, Result, Seat, Task

MAX_DELEGATIONS = 20
"""By one member at once."""

_REPLY = "Those are the last round's answers. Give yours again. Begin with AGREE if you agree with all the others."
_SYNTHESISE = "Those are the debate's final answers. Give one answer, and say plainly where they still differ."
_WRITTEN = "The earlier work may have made changes, so you have only tools that read. Say what is left to do."
_SAY_HOW_SURE = "End with a line such as `Confidence: 0.8`, from 0 to 1; in JSON, give a `confidence`."
_DELEGATE = 'To hand work to these, answer only with {"tasks": [{"to": NAME, "task": TEXT}]}. Otherwise just answer.'


@built_in(least=2, takes=("rounds", "roles"))
def debate(team: Team, task: Task) -> Result:
    """Members answer each other until they agree or the rounds run out. Then one sums up, keeping the dissent."""
    speakers, heard = team.members, task
    said: dict[str, Result] = {}
    wrote: set[str] = set()
    for round in range(1, (team.settings.rounds or 3) + 1):
        turns = [
            Assignment(seat, turn, f"round-{round}-{seat.id}", f"it speaks in round {round}")
            for seat in speakers
            if (turn := _once_more(seat, heard, seat.id in wrote))
        ]
        said |= {turn.seat.id: result for turn, result in zip(turns, team.run_each(turns), strict=True)}
        wrote |= {id for id, result in said.items() if result.wrote}
        results = [said[seat.id] for seat in speakers]
        answers = {seat.id: each for seat, each in zip(speakers, results, strict=True) if each.stands}
        if failure := in_the_way(speakers, results) or (None if answers else _nobody(results)):
            return failure
        speakers, dissent = [seat for seat in speakers if seat.id in answers], _dissent(answers, round)
        if not dissent:
            break
        heard = task.given(*answers.values()).told(_REPLY)
    closing = task.given(*answers.values()).told(_SYNTHESISE).ungated()
    synthesis = answers[speakers[0].id]
    for seat in filter(None, [team.role("synthesizer"), *speakers]):
        if turn := _once_more(seat, closing, seat.id in wrote):
            synthesis = team.run(seat, turn, key="synthesis", reason="it sums up")
            break
    outcome = {"answer": synthesis.output, "agreed": not dissent, "rounds": round, "dissent": dissent}
    return Result(outcome) if synthesis.success else synthesis


@built_in(least=2, most=2, takes=("confidence", "repeat_writes"))
def teaching(team: Team, task: Task) -> Result:
    """The junior tries; the expert takes over if the attempt falls short."""
    junior, expert = team.members
    attempt = team.run(junior, task.told(_SAY_HOW_SURE), reason="the junior tries first")
    if attempt.passes(team.confidence) or attempt.refused:
        return attempt
    taking_over = task.given(attempt).told("That attempt fell short. Take over from it.")
    return _take_over(team, expert, taking_over, attempt.wrote, "the first attempt fell short")


@built_in(least=2, takes=("repeat_writes",))
def refinement(team: Team, task: Task) -> Result:
    """Each member revises what the one before it produced."""
    draft, wrote = None, False
    for member in team.members:
        revising = task.given(draft).told("Revise that draft, and give the whole of it.") if draft else task
        reason = "it revises the draft" if draft else "it writes the first draft"
        result = _take_over(team, member, in_line(member, revising), wrote, reason)
        if member.stops(result):
            return result
        draft, wrote = result if result.stands else draft, wrote or result.wrote
    return draft or _nobody([result])


@built_in(least=2)
def delegation_chain(team: Team, task: Task) -> Result:
    """The first member hands tasks to the others, who may do so too. Each sums up what it gets back."""
    coordinator, *specialists = team.members
    plan = team.run(coordinator, _offer(task, specialists, team.board.max_nesting), reason="it coordinates")
    return _follow_up(team, Assignment(coordinator, task, coordinator.id, ""), plan, specialists, ())


def _follow_up(team: Team, asked: Assignment, answer: Result, others: list[Seat], path: tuple[int, ...]) -> Result:
    """A member's answer; or, if that hands work on, its summary of that work. Nobody is handed its own work back."""
    if not answer.hands_on:
        return answer
    value = json_in(answer.output)
    seats, room = {each.id: each for each in others}, team.board.max_nesting - len(path)
    too_deep = f"Work is handed on at most {team.board.max_nesting} deep (ROUNDEL_MAX_NESTING)."
    summing_up = _once_more(asked.seat, asked.task, answer.wrote)
    if (flaw := _flaw_in(value["tasks"], seats) if room > 0 else too_deep) or summing_up is None:
        flaw = flaw or "It has called a write, which summing up would repeat. Let an agent coordinate."
        return Result.failure("bad_delegation", f"{asked.seat.id} cannot hand that on. {flaw}", answer.output)
    below, offers = [], []
    for nth, each in enumerate(value["tasks"], 1):
        seat, subtask = seats[each["to"]], Task(each["task"]).given(answer)
        key = "-".join(["task", *map(str, (*path, nth)), seat.id])
        below.append((Assignment(seat, subtask, key, ""), [other for other in others if other is not seat]))
        offers.append(Assignment(seat, _offer(subtask, below[-1][1], room - 1), key, f"{asked.seat.id} delegated it"))
    results, takers = list(team.run_each(offers)), [each.seat for each in offers]
    for nth, (each, rest) in enumerate(below):
        if in_the_way(takers, results):
            break
        results[nth] = _follow_up(team, each, results[nth], rest, (*path, nth + 1))
    closing = summing_up.given(*results).told("Those are the results of what you handed on. Give your answer.")
    return in_the_way(takers, results) or team.run(
        asked.seat, closing, key=f"{asked.key}-synthesis", reason="it sums up"
    )


def _take_over(team: Team, seat: Seat, task: Task, wrote: bool, reason: str) -> Result:
    """A member's go at a task that another has had. It would not know what that one has written already."""
    if wrote and not team.settings.repeat_writes and seat.member.kind not in ("review", "skill"):
        task = task.briefed(reads_only=True).told(_WRITTEN)
    return team.run(seat, task, reason=reason)


def _once_more(seat: Seat, task: Task, wrote: bool) -> Task | None:
    """The task for a member that has had a turn. If it wrote, an agent now only reads, and any other has no more."""
    if not wrote:
        return task
    return task.briefed(reads_only=True) if seat.member.kind == "agent" and seat.member.for_each is None else None


def _offer(task: Task, others: list[Seat], room: int) -> Task:
    if not others or room <= 0:
        return task
    return task.told(f"{_DELEGATE}\n{roster(others)}").briefed(may_delegate=True)


def _flaw_in(tasks: Json, seats: dict[str, Seat]) -> str | None:
    if not seats:
        return "Nobody is left to take it."
    if not isinstance(tasks, list) or not 0 < len(tasks) <= MAX_DELEGATIONS:
        return f"`tasks` must be a list of 1 to {MAX_DELEGATIONS}."
    for each in tasks:
        if not isinstance(each, dict) or not isinstance(each.get("to"), str) or "task" not in each:
            return "Each task needs `to` and `task`."
        if each["to"] not in seats:
            return unknown("specialist", each["to"], seats)
    return None


def _dissent(answers: dict[str, Result], round: int) -> dict[str, Json]:
    """Nobody dissents if all say the same. Otherwise all do who have not said that they agree."""
    if len({" ".join(as_text(each.output).lower().split()) for each in answers.values()}) == 1:
        return {}
    return {id: each.output for id, each in answers.items() if round == 1 or not _agrees(json_in(each.output))}


def _agrees(answer: Json) -> bool:
    if isinstance(answer, dict):
        return answer.get("agree") is True
    return bool(re.match(r"\W*AGREED?\b", as_text(answer), re.IGNORECASE))


def _nobody(results: list[Result]) -> Result:
    return next((each for each in results if each.error), Result.failure("rejected", "Every member was skipped."))
