"""`roundel timeline` and `roundel events`."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice, takewhile
from typing import Annotated

import typer
from rich.text import Text
from typer import Option

from roundel import Run
from roundel.event_follower import END_OF_LOG
from roundel_cli.client import connect
from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson, group
from roundel_cli.terminal import frames
from roundel_cli.terminal.output import out, print_json, safe
from roundel_contracts.base import Instant
from roundel_contracts.records import CloudEvent
from roundel_contracts.views import ENDED, Frame, StepView
from roundel_core.error_messages import unknown
from roundel_core.timeline.frames import UNREADABLE

app = group()

_IMPLIED = ("step.started", "step.succeeded", "handoff.accepted", "handoff.started", "handoff.completed")
"""The types of event that the tree leaves out, since a step's own line says as much."""
_STATUS = {
    "succeeded": "green",
    "failed": "red",
    "cancelled": "red",
    "waiting": "yellow",
    "sleeping": "yellow",
    "retrying": "yellow",
}


@dataclass
class _Branch:
    step: StepView | None = None
    inside: list["Frame | _Branch"] = field(default_factory=list)
    tokens: int = 0
    cost: float = 0


def timeline(
    run: str,
    step: Annotated[str | None, Option(help="Only this step, and those inside it.")] = None,
    type: Annotated[str | None, Option(help="Only these event types, such as 'review.*'.")] = None,
    at: Annotated[int | None, Option(min=1, help="As it was after this event.")] = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the run ends.")] = False,
    as_json: AsJson = False,
) -> None:
    if at and follow:
        raise typer.BadParameter("give it or --at, and not both.", param_hint="--follow")
    found = connect().runs.get(run, at=at)
    step = step and _path_of(step, found, may_come=follow and found.status not in ENDED)
    shown = list(takewhile(lambda frame: frame.seq <= found.seq, found.timeline(step=step, type=type)))
    if as_json and not follow:
        print_json(shown)
        return
    if as_json:
        for frame in shown:
            print(frame.model_dump_json(), flush=True)
    else:
        out.print(_heading(found))
        for line in _lines(_tree(found, shown, whole=type is None), "", found.created_at):
            out.print(line)
    if follow and found.status not in ENDED:
        _follow(found, step, type, as_json)


@app.command("tail")
def tail_events(
    type: Annotated[str | None, Option(help="Only these types, such as 'review.*,run.failed'.")] = None,
    after: Annotated[int | None, Option(min=0, help="Begin after this position, and not at the end.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Stop after so many.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print events as they happen. With --json, one CloudEvent a line."""
    client = connect()
    start = client.send(END_OF_LOG).next or 0 if after is None else after
    with suppress(KeyboardInterrupt):
        try:
            for event in islice(client.events(start, type=type), limit):
                print(event.model_dump_json(), flush=True) if as_json else out.print(_event_line(event))
        except BrokenPipeError:  # As after `| head`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _path_of(step: str, run: Run, *, may_come: bool) -> str:
    """The path of the step that `--step` names. Its id is enough if no other step has that id."""
    paths = [each.path for each in run.steps]
    if step in paths:
        return step
    if len(named := [path for path in paths if path.endswith(f"/{step}")]) == 1:
        return named[0]
    if may_come and step.partition("/")[0] == run.target:
        return step
    raise CommandError(
        f"Several steps are called that: {', '.join(named[:20])}." if named else unknown("step", step, paths)
    )


def _follow(run: Run, step: str | None, type: str | None, as_json: bool) -> None:
    for event in run.events(run.seq):
        inside = step is None or f"{event.step}/".startswith(f"{step}/")
        if inside and any(fnmatchcase(event.type, each) for each in (type or "*").split(",")):
            frame = frames.of(event)
            if as_json:
                print(frame.model_dump_json(), flush=True)
            elif type or not (event.type in _IMPLIED and event.type.startswith("handoff.")):
                out.print(frames.line(frame, run.created_at))
    if not as_json:
        out.print(_heading(run.wait(0)))


def _tree(run: Run, shown: Sequence[Frame], *, whole: bool) -> _Branch:
    """The run's steps as a tree. A step stands at its first event, and the steps that a fork inherited come first."""
    steps, branches = {step.path: step for step in run.steps}, defaultdict(_Branch, {"": _Branch()})

    def branch(path: str) -> _Branch:
        if path not in branches:
            branches[path].step = steps.get(path)
            branch(path.rpartition("/")[0]).inside.append(branches[path])
        return branches[path]

    for frame in shown:
        place = branch(frame.step if frame.step in steps else "")
        if not (whole and frame.type in _IMPLIED and frame.step in steps):
            place.inside.append(frame)
        for path in steps if frame.type == "run.forked" else ():
            if steps[path].started_at < run.created_at:
                branch(path)
        parts = (frame.step or "").split("/")
        for depth in range(len(parts) if frame.usage and frame.step in steps else 0):
            assert frame.usage
            above = branches["/".join(parts[: depth + 1])]
            above.tokens += frame.usage.input_tokens + frame.usage.output_tokens
            above.cost += frame.usage.cost_usd or 0
    return branches[""]


def _lines(branch: _Branch, indent: str, began: Instant) -> Iterator[Text]:
    for nth, each in enumerate(branch.inside, 1):
        last = nth == len(branch.inside)
        connector = (f"{indent}{'└─ ' if last else '├─ '}", "dim")
        if isinstance(each, Frame):
            yield Text.assemble(frames.when(each, began), connector, frames.what(each))
        elif each.step:
            yield Text.assemble(" " * len(frames.NO_TIME), connector, _step(each, each.step, began))
            yield from _lines(each, indent + ("   " if last else "│  "), began)


def _step(branch: _Branch, step: StepView, began: Instant) -> Text:
    what = step.kind if step.name in (step.id, step.kind) else f"{step.kind} {step.name}"
    inherited = step.started_at < began
    notes = [
        f"attempt {step.attempt}" if step.attempt > 1 else "",
        "begun before the fork" if inherited else "",
        _duration(step.duration),
        _usage_text(branch.tokens, branch.cost),
        step.source or "",
    ]
    return _title(step.id, what, step.status, notes)


def _heading(run: Run) -> Text:
    seconds = (run.ended_at - run.created_at).total_seconds() if run.ended_at else None
    tokens = run.usage.input_tokens + run.usage.output_tokens
    notes = [_duration(seconds), _usage_text(tokens, run.usage.cost_usd), f"by {run.started_by}", "erased" * run.erased]
    return _title(run.id, run.target, run.status, notes)


def _title(name: str, what: str, status: str, notes: list[str]) -> Text:
    more = safe("".join(f" · {note}" for note in notes if note))
    return Text.assemble((name, "bold cyan"), (f" ({what}) ", "dim"), (status, _STATUS.get(status, "")), more)


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 60:
        return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:.1f} h"


def _usage_text(tokens: int, cost: float) -> str:
    return " · ".join(filter(None, [f"{tokens:,} tokens" if tokens else "", f"${cost:.4f}" if cost else ""]))


def _event_line(event: CloudEvent) -> Text:
    frame = frames.of(event)
    said = json.dumps(event.data, ensure_ascii=False)[:120] if frame.summary == UNREADABLE else frame.summary
    where = f"{event.stream} {event.step}" if event.step else event.stream
    stamp = f"{event.position:>6} {event.time.astimezone():%T}  "
    return Text.assemble((stamp, "dim"), (f"{where}  ", "cyan"), (f"{event.type}  ", "bold"), safe(said))
