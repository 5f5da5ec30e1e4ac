"""Reads a run back from the log: as it is, as it was, or once it has come to rest."""

from contextlib import suppress
from time import monotonic

from roundel_contracts.base import Instant
from roundel_contracts.events.run import RunStarted
from roundel_contracts.problems import Refused
from roundel_contracts.records import Head
from roundel_contracts.requests import AwaitRun
from roundel_contracts.views import AT_REST, RunView
from roundel_core.agent.conversation import History
from roundel_core.error_messages import not_found, unreadable
from roundel_core.kernel.progress import CALLS, ENDINGS
from roundel_core.kernel.run import Run
from roundel_core.timeline.replay import Replay, erased_summary, view
from roundel_gateway.streams.watching import POLL_SECONDS
from roundel_gateway.visits import Visit
from roundel_service import erasures
from roundel_service.thread_pool import run_in_thread
from roundel_store.log import LAST_SEQ, SKIP_NOTHING, SLICE_EVENTS, SkipRule, Stream
from roundel_values.pieces import HUGE_BYTES

_SETTLING_SECONDS = 0.05
_OUTLINE = SkipRule(CALLS, list(ENDINGS))


class Erased(Refused):
    def __init__(self, id: str) -> None:
        super().__init__(409, "run_erased", f"{id} is erased. Only its target, status, usage and times are left.")


async def erased(visit: Visit, id: str) -> RunView:
    log = visit.runtime.log
    first, last = await log.read_each([(id, 1), (id, (await head_of(visit, id)).seq)])
    kept, _ = await erasures.read(log, visit.workspace, id)
    summary = erased_summary(first, last, kept.target, kept.usage)
    return RunView(**dict(summary), steps=(), handoffs=(), reviews=(), retries=(), messages=(), subagents=())


async def view_of(visit: Visit, run: Run) -> RunView:
    return await run_in_thread(visit.workspace, view, run, only_if=len(run.steps) > SLICE_EVENTS)


async def history_of(visit: Visit, id: str) -> History:
    """What the run began with, from its thread or its client."""
    (first,) = await visit.runtime.log.read_each([(id, 1)])
    if first.payload is None:
        raise Erased(id)
    try:
        start = RunStarted.from_bytes(first.payload)
    except ValueError as error:
        raise unreadable(id, 1) from error
    return await visit.gateway.histories.at_untrusted_start(visit.workspace, start)


async def what_is_gone(visit: Visit, history: History, since: Instant) -> str | None:
    """Says so if a run that began then was given turns which the history now lacks."""
    if not history.missing:
        return None
    earlier = f"An earlier run of this conversation, {history.missing},"
    if not (erased_at := await erasures.erased_at(visit.runtime.log, visit.workspace, history.missing)):
        return f"{earlier} is erased or is not in this workspace, so its messages are missing."
    return f"{earlier} has been erased since, so its messages are missing." if erased_at >= since else None


async def head_of(visit: Visit, id: str) -> Head:
    head = await visit.runtime.log.stream_head(Stream(visit.workspace, id))
    if not head.seq:
        raise not_found("run", id)
    return head


async def replay(visit: Visit, id: str, until: int = LAST_SEQ) -> Run:
    return await _read_on(visit, Replay(id), until, SKIP_NOTHING)


async def exactly(visit: Visit, id: str, until: int) -> Run:
    """With its thread's conversation, and no event passed over."""
    so_far = Replay(id, await history_of(visit, id))
    run = await _read_on(visit, so_far, until, SKIP_NOTHING)
    if so_far.broken_at:
        raise unreadable(id, so_far.broken_at)
    return run


async def once_ended(visit: Visit, id: str, seconds: float) -> RunView | None:
    """A run that has just begun, from its orchestrator's memory, if it ends within so many seconds. Or else None."""
    give_up = monotonic() + seconds
    if seconds and visit.gateway.watcher.is_under_way(visit.workspace, id):
        with suppress(Refused):
            while (left := min(give_up - monotonic(), POLL_SECONDS)) > 0 and not visit.runtime.draining.is_set():
                request = AwaitRun(run=id, workspace=visit.workspace, seconds=left)
                if not (awaited := await visit.runtime.asker.ask(request, timeout=left + POLL_SECONDS)).running:
                    return awaited.view
    return None


async def at_rest(visit: Visit, id: str, seconds: float) -> Run:
    """The run once it has ended or waits for a person, or else after so many seconds."""
    so_far, give_up = Replay(id), monotonic() + seconds
    with visit.gateway.watcher.milestones(id) as watch:
        while True:
            run, left = await _read_on(visit, so_far, LAST_SEQ, _OUTLINE), give_up - monotonic()
            resting = run.ended or (run.progress.status in AT_REST and not _is_about_to_end(run))
            if resting or left <= 0 or visit.runtime.draining.is_set():
                return run
            # After a review or a pause, any outcome may be what brings it to rest, and no milestone tells of that.
            settling = run.progress.reviews or run.progress.paused
            await watch.news(min(left, _SETTLING_SECONDS if settling else 2 * POLL_SECONDS))


def _is_about_to_end(run: Run) -> bool:
    """A run that is being stopped waits for a person only in a compensation."""
    asking = (run.steps.get(run.reviews[id].step) for id in run.progress.reviews if id in run.reviews)
    return bool(run.root.interrupt) and not any(step and step.directives.compensates for step in asking)


async def _read_on(visit: Visit, so_far: Replay, until: int, skim: SkipRule) -> Run:
    run = so_far.run
    async for records in visit.runtime.log.pages(run.id, run.progress.seq, until, skim):
        if records[0].workspace != visit.workspace:
            break
        if any(record.payload is None for record in records):
            raise Erased(run.id)
        try:
            is_huge = len(records[-1].payload or b"") > HUGE_BYTES  # Such an event ends its slice.
            await run_in_thread(visit.workspace, so_far.take, records, only_if=is_huge)
        except Exception as error:
            raise unreadable(run.id, 1) from error
    if not run.progress.seq:
        raise not_found("run", run.id)
    return run
