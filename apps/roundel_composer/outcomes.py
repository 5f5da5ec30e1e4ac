"""Extracts what the learner needs from a team's finished run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import get_args

from roundel_composer.task_analysis import domain_of
from roundel_contracts.access import AGENT
from roundel_contracts.base import Instant, Json
from roundel_contracts.definitions import Agent, Team, Workflow
from roundel_contracts.events import decode
from roundel_contracts.events.run import GateEvaluated, RunEnded, RunFailed, RunStarted, RunSucceeded
from roundel_contracts.recommendations import LARGEST_TEAM, Domain, Priority, Signature
from roundel_contracts.records import Record
from roundel_core.agent.answers import confidence_of
from roundel_core.members import member_entries, walk_members
from roundel_store.database import Row
from roundel_store.encryption import decrypt_pieces

NO_EVIDENCE = frozenset({
    "cancelled", "review_expired", "restored", "internal_error", "model_authentication", "model_permission",
    "model_quota", "model_not_found", "model_unreachable", "model_unavailable", "model_rate_limit", "model_unpriced",
})  # fmt: skip
"""The error codes that say nothing about a strategy, since any other would have failed the same way."""

_WAITS = {"run.paused": 1, "run.resumed": -1, "review.requested": 1, "review.decided": -1, "review.withdrawn": -1}


@dataclass(frozen=True)
class TeamRunOutcome:
    end: Record
    start: RunStarted
    team: Team
    signature: Signature
    success: bool
    seconds: float
    cost_usd: float
    quality: float | None


def outcome_of(end: Record, events: Sequence[Row]) -> TeamRunOutcome | None:
    """Return a run's outcome, or None if it is no evidence. Raises `ValueError` or `UnknownEvent` if unreadable."""
    if any(row["type"] == "run.forked" for row in events):
        return None
    start, ending = _data(events[0]), end.event().data
    if not isinstance(start, RunStarted) or not isinstance(team := start.definitions[start.target], Team):
        return None
    if not isinstance(ending, RunEnded) or (isinstance(ending, RunFailed) and ending.error.code in NO_EVIDENCE):
        return None
    given: Json = start.metadata.get("task_type")
    domain = given if given in get_args(Domain) else _domain(start.input, team)
    given = start.metadata.get("priority")
    priority: Priority = given if given in get_args(Priority) else "normal"
    return TeamRunOutcome(
        end=end,
        start=start,
        team=team,
        signature=signature_of(team, start.definitions, domain, priority),
        success=isinstance(ending, RunSucceeded),
        seconds=_active_seconds(events, end.time),
        cost_usd=ending.usage.cost_usd,
        quality=_quality(events, ending.output) if isinstance(ending, RunSucceeded) else None,
    )


def signature_of(team: Team, known: Mapping[str, Agent | Team], domain: Domain, priority: Priority) -> Signature:
    members = [member for _, member in walk_members(team)]
    branches = isinstance(team, Workflow) and (
        any(edge.when is not None for edge in team.edges) or any(node.type == "condition" for node in team.nodes)
    )
    return Signature(
        task_type=domain,
        team_size=max(1, min(len(member_entries(team)), LARGEST_TEAM)),
        conditions=branches or any(each.when is not None or each.cases for each in (team, *members)),
        nesting=any(member.kind == "team" for member in members),
        priority=priority,
        agents=any(isinstance(each, Agent) for each in named_by(team, known)),
    )


def named_by(team: Team, known: Mapping[str, Agent | Team]) -> Iterator[Agent | Team]:
    """Yield the definitions that a team's members name, at any depth. Each nested team is visited once."""
    teams = [team]
    for each in teams:
        for _, member in walk_members(each):
            if (found := known.get(member.definition or "")) and not any(found is seen for seen in teams):
                teams += [found] if isinstance(found, Team) else []
                yield found


def _domain(input: Json, team: Team) -> Domain:
    """Infer a run's domain from its task's text, or else from the team's name and description."""
    task = input.get("task") if isinstance(input, dict) else input
    texts = (task if isinstance(task, str) else "", f"{team.name.replace('_', ' ')}. {team.description}")
    return next((domain for text in texts if (domain := domain_of(text[:1000])) != "general"), "general")


def _active_seconds(events: Sequence[Row], ended: Instant) -> float:
    """Return the time from the run's first step to its end, less the time it was paused or waiting for a person."""
    since = next((row["time"] for row in events if row["type"] == "step.started"), ended)
    seconds, waits = 0.0, 0
    for row in events:
        if row["type"] in _WAITS and not (row["type"] == "review.decided" and row["actor"].startswith(AGENT)):
            seconds += 0 if waits else max(0, (row["time"] - since).total_seconds())
            since, waits = max(since, row["time"]), max(0, waits + _WAITS[row["type"]])
    return seconds + (0 if waits else max(0, (ended - since).total_seconds()))


def _quality(events: Sequence[Row], output: Json) -> float | None:
    readings = ((row["step"], _data(row)) for row in events if row["type"] == "gate.evaluated")
    last = {(step, gate.name): gate.passed for step, gate in readings if isinstance(gate, GateEvaluated)}
    marks = [each for each in (fmean(last.values()) if last else None, confidence_of(output)) if each is not None]
    return fmean(marks) if marks else None


def _data(row: Row) -> object:
    if row["payload"] is None:
        raise ValueError("The event is erased.")
    return decode(row["type"], row["version"], decrypt_pieces(row["payload"]))
