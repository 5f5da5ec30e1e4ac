"""The load's Python workflow, schedule and trigger, and the checks of those, of timers, signals and compensation."""

from collections import Counter, defaultdict
from datetime import datetime

from pydantic_core import from_json

WORKFLOW = "case"
NEWS = [1, 2]
"""The signals that each of its runs is sent, in this order."""
FILES = {
    "tools/books.py": """
from ledger_tools import pass_through, record

from roundel import ToolContext, tool

@tool
def book(ctx: ToolContext, nth: int) -> None:
    record("book", ctx, nth=nth)
    pass_through(None, 0.3)

@book.compensate
def unbook(ctx: ToolContext, nth: int) -> None:
    record("book.compensate", ctx, nth=nth)
    pass_through(None, 0.3)
""",
    "workflows/case.py": """
import asyncio

from books import book

from roundel import WorkflowContext, workflow

@workflow
async def case(ctx: WorkflowContext, url: str) -> list[int]:
    async with ctx.saga():
        for nth in (0, 1):
            await ctx.call(book, nth=nth)
        await ctx.sleep(0.5)
        first = await ctx.wait_for("news", key=ctx.run_id, output=int)
        await asyncio.gather(ctx.call(book, nth=2), ctx.run("talker", "Well?"), ctx.sleep(1))
        second = await ctx.wait_for("news", key=ctx.run_id, output=int)
        await ctx.review("Keep it?")
        await ctx.review("Are you sure?")
    return [first, second]
""",
}
TRIGGERED = {
    "name": "mourn",
    "nodes": [{"id": "start", "type": "trigger", "event": "run.cancelled"}, {"id": "nap", "type": "sleep", "sleep": 1}],
    "edges": [{"from": "start", "to": "nap"}],
}
SCHEDULE = {"name": "often", "target": "talker", "input": "Tick.", "cron": "*/3 * * * * *", "overlap": "allow"}


def started_by_itself(log, key):
    """Map each run to the `tick` or the `event` that started it."""
    return {it.stream: data["metadata"][key] for it, data in _of(log, "run.started") if key in data.get("metadata", {})}


def each_tick_and_event_started_one_run(log):
    ticks, events = started_by_itself(log, "tick"), started_by_itself(log, "event")
    yield from (f"the tick {tick} started {n} runs" for tick, n in Counter(ticks.values()).items() if n > 1)
    if sorted(ticks) != sorted(data["run"] for _, data in _of(log, "schedule.fired")):
        yield "the runs of the schedule are not those that it says it started"
    if list(events.values()) != [record.id for record in log if record.type == "run.cancelled"]:
        yield "the trigger did not start one run for each of its events, in their order"


def timers_ended_once_and_never_early(log):
    fired = _of(log, "timer.fired")
    ends = Counter((it.stream, data["request_seq"]) for it, data in [*fired, *_of(log, "timer.cancelled")])
    due = {(it.stream, it.seq): datetime.fromisoformat(data["due"]) for it, data in _of(log, "timer.started")}
    yield from (f"the timer {timer} ended {ends[timer]} times" for timer in due if ends[timer] != 1)
    yield from (
        f"a timer of {it.stream} was early" for it, data in fired if it.time < due[it.stream, data["request_seq"]]
    )


def signals_were_taken_once_and_in_order(log):
    taken = defaultdict(list)
    for record, data in _of(log, "signal.received"):
        taken[record.stream].append(data["data"])
    yield from (f"{run} took the signals {news}" for run, news in taken.items() if news != NEWS[: len(news)])
    for record, data in _of(log, "run.succeeded"):
        if record.stream in taken and data["output"] != NEWS:
            yield f"{record.stream} gave {data['output']} for its signals"


def writes_were_undone_last_first(log, ledger):
    """All those that are known to have happened, unless the run succeeded, and then none."""
    known = {data["effect"] for _, data in _of(log, "tool.completed")}
    succeeded = {record.stream for record in log if record.type == "run.succeeded"}
    booked, undone = defaultdict(list), defaultdict(list)
    for entry in ledger:
        if entry["tool"] == "book.compensate":
            undone[entry["run"]].append(entry["arguments"]["nth"])
        elif entry["tool"] == "book" and entry["key"] in known:
            booked[entry["run"]].append(entry["arguments"]["nth"])
    for run in booked.keys() | undone.keys():
        due = ([0, 1, 2], []) if run in succeeded else ([0, 1, 2][: len(booked[run])], booked[run][::-1])
        if (booked[run], undone[run]) != due:
            yield f"{run} booked {booked[run]} and undid {undone[run]}"


def _of(log, type):
    return [(record, from_json(record.payload)) for record in log if record.type == type]
