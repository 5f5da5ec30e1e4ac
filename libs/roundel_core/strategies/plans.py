"""Parses a pipeline planner's plan and its reviewer's verdict."""

import fnmatch
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple, TypeAlias

from roundel_contracts.base import Json
from roundel_contracts.definitions import Agent, Workflow
from roundel_core.agent.answers import json_in, value_of
from roundel_core.error_messages import unknown
from roundel_core.strategies.tasks import Result
from roundel_core.strategies.team import AsyncTeam
from roundel_values.json_values import BadValue, as_text, shorten

MAX_STEPS = 100

ReviewerDecision: TypeAlias = Literal["approve", "reject", "retry"]

_WORDS: dict[str, ReviewerDecision] = {
    **dict.fromkeys(("approve", "approved", "accept", "accepted", "pass", "passed", "ok", "okay", "lgtm"), "approve"),
    **dict.fromkeys(("retry", "redo", "revise", "rework"), "retry"),
    **dict.fromkeys(("reject", "rejected", "fail", "failed", "deny", "denied"), "reject"),
}


class BadPlan(Exception):
    """A plan is invalid. The message is written for the planner."""


class ReviewerVerdict(NamedTuple):
    decision: ReviewerDecision
    reason: str = ""
    notes: str = ""
    confidence: float | None = None
    redo: tuple[int, ...] = ()


def callable_tools(team: AsyncTeam) -> list[str]:
    """The tools and actions that a plan may call: those that `tools` lists, or else those of the team's members."""
    patterns = team.settings.tools
    if patterns is None:
        patterns = ("*",) if team.context.version == 1 else tuple(_tools_of_members(team))
    names = [name for name, spec in team.context.tools.items() if not (spec.in_run or spec.compensates)]
    return [name for name in names if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)]


def callable_workflows(team: AsyncTeam) -> list[str]:
    """The workflows that a plan may call: those that `workflows` lists, or else those among the team's members."""
    if team.settings.workflows is not None:
        return list(team.settings.workflows)
    if team.context.version == 1:
        return [name for name, each in team.context.definitions.items() if isinstance(each, Workflow)]
    return list(dict.fromkeys(each.spec.workflow for each in team.context.members if each.spec.workflow))


def _tools_of_members(team: AsyncTeam) -> Iterator[str]:
    """Yield the tools that members call or choose themselves. A nested team's are left out: a review may guard them."""
    for member in (each.spec for each in team.context.members):
        if member.called:
            yield member.called
        elif isinstance(agent := team.context.definitions.get(member.agent or ""), Agent):
            yield from filter(agent.has_tool, team.context.tools)


def read_plan(said: Json, team: AsyncTeam) -> list[dict[str, Json]]:
    """Parse `{"steps": […]}`, a list or numbered lines into steps, each with its `index`. Raises `BadPlan`."""
    value = json_in(said)
    if isinstance(value, str) and "```" in value:
        with suppress(BadValue):
            value = value_of(value)
    steps = value.get("steps") if isinstance(value, dict) else value
    if isinstance(steps, str):
        steps = re.findall(r"^[ \t]*(?:[0-9]+[.)]|[-*])[ \t]+(\S.*)", steps, re.MULTILINE)
    if not isinstance(steps, list) or not 0 < len(steps) <= MAX_STEPS:
        raise BadPlan(f"A plan is a list of 1 to {MAX_STEPS} `steps`.")
    return [{"index": index, **_step(index, each, team)} for index, each in enumerate(steps, 1)]


def read_verdict(result: Result) -> ReviewerVerdict:
    """Parse a verdict. Only a known word approves, and only as the whole answer or every whole verdict in its JSON."""
    value = json_in(result.output)
    if not isinstance(value, dict):
        word, rest = [*re.split(r"[.:!\n]", as_text(value).strip(), maxsplit=1), ""][:2]
        value = {
            "decision": "" if rest.strip(" \n*_`.!") and _word(word) == "approve" else word,
            "reason": rest.strip(),
        }
    said = {_word(value[key]) for key in ("decision", "verdict") if key in value}
    if any(value.get(key) is False for key in _WORDS if _WORDS[key] == "approve"):
        said = {each if each != "approve" else None for each in said}
    if len(said) != 1 or (decision := said.pop()) is None:
        return ReviewerVerdict("reject", f"The reviewer's answer is no verdict: {shorten(as_text(result.output), 200)}")
    reason, redo = as_text(value.get("reason") or ""), value.get("redo")
    named = [
        int(str(each)) for each in (redo if isinstance(redo, list) else [redo]) if re.fullmatch("[0-9]{1,4}", str(each))
    ]
    return ReviewerVerdict(decision, reason, as_text(value.get("notes") or reason), result.confidence, tuple(named))


def _word(said: Json) -> ReviewerDecision | None:
    return _WORDS.get(as_text(said).strip(" \t*_`#").lower())


def _step(index: int, step: Json, team: AsyncTeam) -> dict[str, Json]:
    step = {"task": step} if isinstance(step, str) else step if isinstance(step, dict) else {}
    if step.get("plugin"):
        called = f"{step['plugin']}.{step.get('action')}"
        if called not in (actions := [name for name in callable_tools(team) if "." in name]):
            raise BadPlan(f"Step {index}: {unknown('action', called, actions)}")
        return {"plugin": step["plugin"], "action": step["action"], "args": step.get("args") or {}}
    tools = [name for name in callable_tools(team) if "." not in name]
    for kind, known in (("tool", tools), ("workflow", callable_workflows(team))):
        if step.get(kind) and step[kind] not in known:
            raise BadPlan(f"Step {index}: {unknown(kind, str(step[kind]), known)}")
    if step.get("tool"):
        return {"tool": step["tool"], "args": step.get("args") or step.get("arguments") or {}}
    if step.get("workflow"):
        return {"workflow": step["workflow"], "input": step.get("input")}
    if not (task := step.get("task") or step.get("description")):
        raise BadPlan(f"Step {index} needs a `task`, a `tool`, a `plugin` or a `workflow`.")
    if team.role("executor") is None:
        raise BadPlan(f"Step {index} is a task in words, and the pipeline has no executor to take it.")
    return {"task": task}
