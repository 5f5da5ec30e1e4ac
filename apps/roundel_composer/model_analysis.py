"""Asks a model to analyze a task. The call is made in a run of its own, so it is in the log like any other."""

import asyncio
from time import monotonic
from typing import Annotated

from pydantic import Field, ValidationError

from roundel_composer.task_analysis import MAX_CAPABILITIES, TaskAnalysis
from roundel_composer.team_selection import select_team
from roundel_composer.templates import TemplateSet
from roundel_contracts.access import Caller
from roundel_contracts.base import Contract, Json
from roundel_contracts.events.run import RunFailed, RunSucceeded
from roundel_contracts.plans import COMPOSING_SECONDS, Complexity
from roundel_contracts.recommendations import Domain
from roundel_contracts.requests import StartRun
from roundel_contracts.views import NewRun
from roundel_core.error_messages import unknown
from roundel_core.kernel.progress import ENDINGS
from roundel_service.runtime import Runtime
from roundel_store.log import Stream
from roundel_values.json_values import shorten

_MAX_OFFERED = 100

_PROMPT = """\
You compose a team of agents for the task in the message. Do not do the task.

Take the fewest templates that cover it, in the order in which they should work. End with one that sums up only if
several go before it. Take one that changes files only if the task asks for a change.

Strategies:
- sequential: in order, each seeing the earlier results. Always possible, and right for one template.
- two_phase: measurements are gathered at once, and then the members reason over them. For several that only examine.
- parallel: members that only examine, and do not need each other's results.
- refinement: each revises the draft of the one before.
- debate: members argue a question that has no measurable answer.

`confidence` is from 0 to 1. Give less than 0.8, so that a person looks first, if the task is vague or asks for
something that these templates cannot do. Give each of your `reasons` as one short sentence.

Templates:
"""


class UnusableAnswer(Exception):
    """The model gave no plan that can be used. The message says why."""


class _Answer(Contract):
    complexity: Complexity
    domain: Domain
    templates: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_CAPABILITIES)]
    strategy: str
    confidence: Annotated[float, Field(ge=0, le=1)]
    reasons: Annotated[tuple[str, ...], Field(min_length=1, max_length=10)]


async def analyze_with_model(
    runtime: Runtime, caller: Caller, run: str, plan: str, task: str, available: TemplateSet
) -> TaskAnalysis:
    """Return a model's analysis, or raise `UnusableAnswer`. Asking again with the same `run` makes no second call."""
    new = NewRun(definition=_composer_agent(available), input=task, metadata={"composes": plan})
    await runtime.asker.ask(StartRun(run=run, caller=caller, new=new), patience=2)
    give_up = monotonic() + COMPOSING_SECONDS + 2
    while monotonic() < give_up:
        head = await runtime.log.stream_head(Stream(caller.workspace, run))
        for last in await runtime.log.read_each([(run, head.seq)]):
            if last.type in ENDINGS:
                end = last.event().data if last.payload else None
                if isinstance(end, RunSucceeded):
                    return _analysis_of(end.output, available)
                raise UnusableAnswer(
                    f"Its run {run} ended as {end.error.code if isinstance(end, RunFailed) else 'cancelled'}."
                )
        await asyncio.sleep(0.1)
    raise UnusableAnswer(f"It gave no answer in {COMPOSING_SECONDS} s.")


def _analysis_of(output: Json, available: TemplateSet) -> TaskAnalysis:
    try:
        answer = _Answer.model_validate(output)
    except ValidationError as error:
        raise UnusableAnswer(error.errors()[0]["msg"]) from None
    usable, names = available.usable, tuple(dict.fromkeys(answer.templates))
    if unknown_names := [name for name in names if name not in usable]:
        raise UnusableAnswer(unknown("template", unknown_names[0], usable))
    analysis = TaskAnalysis(
        domain=answer.domain,
        complexity=answer.complexity,
        capabilities=tuple(dict.fromkeys(each for name in names for each in usable[name].capabilities)),
        confidence=answer.confidence,
        reasons=tuple(shorten(each, 300) for each in answer.reasons),
        templates=names,
        strategy=answer.strategy,
    )
    if answer.strategy not in (possible := select_team(analysis, available)[0].strategies):
        raise UnusableAnswer(unknown("fitting strategy", answer.strategy, possible))
    return analysis


def _composer_agent(available: TemplateSet) -> dict[str, Json]:
    offered = sorted(available.usable.values(), key=lambda each: not each.built_in)[:_MAX_OFFERED]
    lines = (
        f"- {it.name} ({shorten(', '.join(it.capabilities), 200)}): {shorten(it.description, 200)}" for it in offered
    )
    return {
        "name": "composer",
        "prompt": _PROMPT + "\n".join(lines),
        "model": "capable",
        "output_schema": _Answer.model_json_schema(),
        "max_iterations": 3,
        "timeout_seconds": COMPOSING_SECONDS,
    }
