"""Reads a run from the log: its current state, its state at an event, or its state once it ends or waits."""

from contextlib import suppress
from time import monotonic

from roundel_contracts.base import Instant
from roundel_contracts.events.run import RunStarted
from roundel_contracts.problems import Refused
from roundel_contracts.records import Head
from roundel_contracts.requests import AwaitRun, GetReview
from roundel_contracts.reviews import CALL_APPROVALS, Review
from roundel_contracts.views import AT_REST, RunView
from roundel_core.agent.conversation import History
from roundel_core.error_messages import not_found, unreadable
from roundel_core.kernel.progress import CALL_EVENTS, ENDINGS
from roundel_core.kernel.run import RunState
from roundel_core.timeline.views import RunReader, erased_summary, view
from roundel_gateway.context import RequestContext
from roundel_gateway.streams.event_hub import POLL_SECONDS
from roundel_service import erasures
from roundel_service.thread_pool import run_in_thread
from roundel_store.log import LAST_SEQ, SKIP_NOTHING, SLICE_EVENTS, SkipRule, Stream
from roundel_values.pieces import HUGE_BYTES

_SETTLING_SECONDS = 0.05
_OUTLINE = SkipRule(CALL_EVENTS, list(ENDINGS))


_ANSWER_SECONDS = 1


class RunErased(Refused):
    def __init__(self, id: str) -> None:
        super().__init__(409, "run_erased", f"{id} is erased. Only its target, status, usage and times are left.")


async def erased(ctx: RequestContext, id: str) -> RunView:
    """The little that is left of an erased run."""
    log = ctx.runtime.log
    first, last = await log.read_each([(id, 1), (id, (await head_of(ctx, id)).seq)])
    kept, _ = await erasures.read(log, ctx.workspace, id)
    summary = erased_summary(first, last, kept.target, kept.usage)
    return RunView(**dict(summary), steps=(), handoffs=(), reviews=(), retries=(), messages=(), subagents=())


async def view_of(ctx: RequestContext, run: RunState) -> RunView:
    return await run_in_thread(ctx.workspace, view, run, only_if=len(run.steps) > SLICE_EVENTS)


async def history_of(ctx: RequestContext, id: str) -> History:
    """The conversation that a run started with, from its thread or its client."""
    (first,) = await ctx.runtime.log.read_each([(id, 1)])
    if first.payload is None:
        raise RunErased(id)
    try:
        start = RunStarted.from_bytes(first.payload)
    except ValueError as error:
        raise unreadable(id, 1) from error
    return await ctx.gateway.histories.at_untrusted_start(ctx.workspace, start)


async def missing_history_reason(ctx: RequestContext, history: History, since: Instant) -> str | None:
    """Explain why a run that started at `since` had turns that its history now lacks. None if it had none."""
    if not history.missing:
        return None
    earlier = f"An earlier run of this conversation, {history.missing},"
    if not (erased_at := await erasures.erased_at(ctx.runtime.log, ctx.workspace, history.missing)):
        return f"{earlier} is erased or is not in this workspace, so its messages are missing."
    return f"{earlier} has been erased since, so its messages are missing." if erased_at >= since else None


async def head_of(ctx: RequestContext, id: str) -> Head:
    """The run's last `seq` and hash. Raises a 404 unless the run is in the request's workspace."""
    head = await ctx.runtime.log.stream_head(Stream(ctx.workspace, id))
    if not head.seq:
        raise not_found("run", id)
    return head


async def replay(ctx: RequestContext, id: str, until: int = LAST_SEQ) -> RunState:
    return await _replay_more(ctx, RunReader(id), until, SKIP_NOTHING)


async def replay_with_history(ctx: RequestContext, id: str, until: int) -> RunState:
    """Replay a run with its thread's conversation. Raises if any event is unreadable, instead of skipping it."""
    state = RunReader(id, await history_of(ctx, id))
    run = await _replay_more(ctx, state, until, SKIP_NOTHING)
    if state.broken_at:
        raise unreadable(id, state.broken_at)
    return run


async def await_new_run(ctx: RequestContext, id: str, seconds: float) -> RunView | None:
    """Wait for a new run to end, and get it from its orchestrator's memory. None if it must be replayed instead."""
    give_up = monotonic() + seconds
    if seconds and ctx.gateway.hub.pop_expected(ctx.workspace, id):
        with suppress(Refused):
            while (left := min(give_up - monotonic(), POLL_SECONDS)) > 0 and not ctx.runtime.draining.is_set():
                request = AwaitRun(run=id, workspace=ctx.workspace, seconds=left)
                if not (awaited := await ctx.runtime.asker.ask(request, timeout=left + POLL_SECONDS)).running:
                    return awaited.view
    return None


async def wait_until_idle(ctx: RequestContext, id: str, seconds: float) -> RunState:
    """Replay a run once it has ended or waits for a person, or else after `seconds`."""
    state, give_up = RunReader(id), monotonic() + seconds
    with ctx.gateway.hub.milestones(id) as subscriber:
        while True:
            run, left = await _replay_more(ctx, state, LAST_SEQ, _OUTLINE), give_up - monotonic()
            resting = run.ended or (run.progress.status in AT_REST and not _is_about_to_end(run))
            if resting or left <= 0 or ctx.runtime.draining.is_set():
                return run
            # After a review or a pause, any outcome may be what brings it to rest, and no milestone tells of that.
            settling = run.progress.reviews or run.progress.paused
            await subscriber.next_batches(min(left, _SETTLING_SECONDS if settling else 2 * POLL_SECONDS))


def _is_about_to_end(run: RunState) -> bool:
    """True if the run is being stopped, and no compensation is waiting for a person."""
    asking = (run.steps.get(run.reviews[id].step) for id in run.progress.reviews if id in run.reviews)
    return bool(run.root.interrupt) and not any(step and step.directives.compensates for step in asking)


async def _replay_more(ctx: RequestContext, state: RunReader, until: int, skim: SkipRule) -> RunState:
    run = state.run
    async for records in ctx.runtime.log.pages(run.id, run.progress.seq, until, skim):
        if records[0].workspace != ctx.workspace:
            break
        if any(record.payload is None for record in records):
            raise RunErased(run.id)
        try:
            is_huge = len(records[-1].payload or b"") > HUGE_BYTES  # Such an event ends its slice.
            await run_in_thread(ctx.workspace, state.take, records, only_if=is_huge)
        except Exception as error:
            raise unreadable(run.id, 1) from error
    if not run.progress.seq:
        raise not_found("run", run.id)
    return run


async def with_current_votes(ctx: RequestContext, reviews: tuple[Review, ...]) -> tuple[Review, ...]:
    """Add pending reviews' votes, edits and `cannot_run` marks, which only the review service knows.

    If that service is down the reviews stay as requested. That is safe, since a vote with a stale digest is refused.
    """
    found = {review.id: review for review in reviews}
    with suppress(Refused):
        for id in [review.id for review in reviews if review.status == "pending" and _may_be_stale(review)]:
            query = GetReview(workspace=ctx.workspace, id=id)
            if (now := await ctx.runtime.asker.ask(query, timeout=_ANSWER_SECONDS)).status == "pending":
                found[id] = now
    return tuple(found.values())


def _may_be_stale(review: Review) -> bool:
    return review.policy.quorum > 1 or review.kind in CALL_APPROVALS
