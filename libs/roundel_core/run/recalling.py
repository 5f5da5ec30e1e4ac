"""Looking up context for a step: an agent with `memory`, or a pipeline's researcher."""

from roundel_contracts.base import Instant
from roundel_contracts.events.outside import MemoryFailed, MemoryRequested
from roundel_contracts.ids import derived_id
from roundel_contracts.requests.documents import Retrieve
from roundel_core.run import endings
from roundel_core.run.outcomes import cancelled
from roundel_core.run.state import Next, Run, Step


def proceed(run: Run, step: Step, now: Instant) -> Next | None:
    """None if nothing is left to look up, and the step's own work goes on."""
    recalling = step.recalling
    assert recalling
    if recalling.request_seq:
        stop = step.interrupt
        return [MemoryFailed(request_seq=recalling.request_seq, error=cancelled(stop))] if stop else []
    if recalling.query is None:
        return None
    if step.interrupt:
        return endings.stop(step, step.interrupt, now)
    if recalling.failure:
        return endings.fail(step, recalling.failure, now)
    snapshot = derived_id("snp", run.id, step.path, 1) if step.brief.researches else None
    return [MemoryRequested(query=recalling.query, rewrites=recalling.rewrites or (), snapshot=snapshot)]


def wants_rewrites(step: Step) -> bool:
    it = step.recalling
    return bool(it and it.query is not None and it.recall.pattern == "multi_query" and it.rewrites is None)


def work_for(run: Run, step: Step, *, workspace: str, traceparent: str) -> Retrieve:
    assert step.recalling and step.recalling.request
    return Retrieve(
        **dict(step.recalling.request),
        recall=step.recalling.recall,
        workspace=workspace,
        run=run.id,
        principal=run.started_by,
        traceparent=traceparent,
    )
